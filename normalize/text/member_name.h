/* From the words of a key, heading or column to the name of a member. */
#pragma once

#include <pcre2.h>

#include "base/buf.h"

#define ID_LENGTH_MIN 20 /* a word this long is an id, and keeps its spelling */

/* Working space. {0} is ready for use. */
struct name_builder {
    struct buf name, folded;
    pcre2_code *letters; /* compiled for the first word that is not ASCII */
    pcre2_match_data *match;
};

/*
 * The name, escaped for JSON, and valid until the next call. Words without a letter or digit, such
 * as a column "%", are their own name. Empty if the words are.
 */
struct span member_name(struct name_builder *builder, struct span words);

/* The same for a heading, whose name stops at its first colon or bracket. */
struct span member_name_of_heading(struct name_builder *builder, struct span words);

void name_builder_free(struct name_builder *builder);

/* The key less the marks and brackets around it. */
struct span key_without_markup(struct span s);

/* Whether a key or column holds a path, flag, variable or the like that member_name() would alter.
 */
bool key_has_identifier(struct span key);

/* Whether the key is one word in lower case, as in YAML and other configuration files. */
bool key_is_config_style(struct span key);

/* Whether the key is one word such as MemTotal, which may be a field or a brand's name. */
bool key_is_pascal_case(struct span key);
