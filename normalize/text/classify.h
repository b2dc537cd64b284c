/* A first pass over a text, which decides whether to parse it as a record or keep it whole. */
#pragma once

#include "normalize/answer.h"

struct text_class {
    bool record; /* worth taking apart; false of prose, markup, source code, logs and YAML */
    bool titled; /* its first block is the title of all of it */
    enum answer_format format;
};

struct text_class classify_text(struct span text);

/* Whether it is prose under headings, mostly prose, numbered steps or a list of tasks. */
bool classify_as_document(struct span text);
