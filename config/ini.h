/*
 * The syntax of the file: lines and words. Written here because inih cuts long lines and section
 * names without an error, and libconfuse mangles patterns.
 */
#pragma once

#include "config/value.h"

enum ini_kind { INI_SECTION, INI_PAIR, INI_BAD_SECTION, INI_BAD_LINE };

/* Set `rest` to the text; each ini_next() then describes one line. The spans borrow the text. */
struct ini {
    struct span rest;
    unsigned line;
    enum ini_kind kind;
    struct span name;    /* the section's first word, or the key */
    struct span value;   /* the section's further words, or the value */
    const char *problem; /* of a bad line; never quotes it, since it may hold a secret */
};

/* Skips blank lines and comments. False at the end. */
bool ini_next(struct ini *ini);

/* Why the bytes cannot be a configuration at all, or NULL. */
const char *ini_encoding_problem(struct span text);

#define INI_HOME "${HOME}"

enum ini_splitting {
    INI_NAMES,   /* at blanks and commas */
    INI_COMMAND, /* at blanks; a "~" that stands for the home directory becomes INI_HOME */
};

/* Splits text into words, with a shell's quotes. Returns an error message or NULL. */
const char *ini_words(struct strings *words, struct span text, enum ini_splitting splitting);

/* Whether the value starts with a quote, and ends with the same one. */
bool ini_is_quoted(struct span value);

/* The value less the quotes around the whole of it. */
struct span ini_unquote(struct span value);

/* Takes a comment off the end of a value. An error message if it may as well be a part of it. */
const char *ini_cut_comment(struct span *value, const struct value_type *type);
