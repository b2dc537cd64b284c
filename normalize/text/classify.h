/* A first pass over a text, for what only the whole of it can tell. */
#pragma once

#include "normalize/answer.h"

struct survey {
    bool record; /* worth taking apart; false of prose, markup, source code and logs */
    bool titled; /* its first block is the title of all of it */
    enum answer_format format;
};

struct survey survey_of(struct span text);
