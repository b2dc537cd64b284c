/* The types of values: how each is written in the file, checked, and held in its field. */
#pragma once

#include "config/sections.h"

#define VALUE_IS_EMPTY "is empty (give a value, or leave it out)"

enum value_storage {
    HOLDS_NUMBER,  /* uint64_t */
    HOLDS_SWITCH,  /* bool */
    HOLDS_CHOICE,  /* an enum */
    HOLDS_TEXT,    /* char * */
    HOLDS_LIST,    /* struct strings */
    HOLDS_ADDRESS, /* struct address */
};

enum value_syntax {
    SYNTAX_PLAIN,      /* one value, perhaps in quotes */
    SYNTAX_WORD,       /* the same, where it has no blanks, so that any " #" opens a comment */
    SYNTAX_FREE_TEXT,  /* the same, where " # " may be a part of it, and so needs them */
    SYNTAX_CODE,       /* a query or JSON, which has quotes of its own, and no # outside them */
    SYNTAX_VERBATIM,   /* one value, in which quotes and # are text */
    SYNTAX_STRUCTURED, /* the same, except for quotes around all of it */
    SYNTAX_ASSIGNMENT, /* like that, for NAME=VALUE, where "~" is the home directory */
    SYNTAX_NAMES,      /* several, between blanks or commas */
    SYNTAX_COMMAND,    /* words as a shell splits them */
};

/* A unit with its size, or a choice with its enum value. Lists end in {NULL}. */
struct named_value {
    const char *name;
    uint64_t value;
};

/* One value to be parsed, with what parsing needs. */
struct value_input {
    struct span text;
    const char *base_dir; /* of relative paths; NULL for the working directory */
    const char *home;     /* or NULL */
    const struct config_checks *checks;
    struct buf why; /* why it was refused, worded to follow the value: "is not a duration" */
};

struct value_type {
    enum value_storage storage;
    enum value_syntax syntax;
    const struct named_value *names; /* the choices, or the units from the largest down */
    uint64_t max;                    /* of a number */
    const char *zero;     /* of a number: a word that is written in place of 0; or NULL */
    const char *expected; /* of a number or a choice, as in "a duration (try 30s or 5m)" */

    /* For text and lists: returns the text to store, which the caller frees, or NULL if refused. */
    char *(*read)(struct value_input *input);
};

/* Defined in value.c, text_values.c and http_values.c, in that order. */
extern const struct value_type TYPE_DURATION, TYPE_SIZE, TYPE_COUNT, TYPE_PROCESSES, TYPE_SWITCH,
    TYPE_LOG_LEVEL, TYPE_PROTOCOL, TYPE_GRANT, TYPE_WRITES, TYPE_HIDE, TYPE_SCOPE, TYPE_NORMALIZE,
    TYPE_FORMAT, TYPE_ADDRESS;
extern const struct value_type TYPE_NAME, TYPE_TEXT, TYPE_TEXTS, TYPE_FILES, TYPE_RATE, TYPE_NAMES,
    TYPE_FILE, TYPE_COMMAND, TYPE_VARIABLE, TYPE_PATTERN, TYPE_MODEL, TYPE_JSON_OBJECT, TYPE_QUERY,
    TYPE_CONDITION, TYPE_TEMPLATE;
extern const struct value_type TYPE_URL, TYPE_HEADER, TYPE_HEADER_NAMES, TYPE_ORIGINS, TYPE_HOSTS,
    TYPE_ROUTES, TYPE_PATH_PREFIX, TYPE_PARAMETER;

/* Replaces what the field held, or adds to it if it is a list. */
bool setting_read(const struct value_type *type, struct value_input *input, void *field);

void setting_write(struct buf *out, const struct value_type *type, const void *field);
bool setting_equal(const struct value_type *type, const void *a, const void *b);
void setting_free(const struct value_type *type, void *field);

/* Adds the reason to input->why, and returns NULL, which serves as false too. */
PRINTF(2) char *input_refuse(struct value_input *input, const char *format, ...);

/* Resolves a path: "~/" is the home directory, and a relative one starts at base_dir. */
char *input_path(const struct value_input *input, struct span text);

/* Whether the text has a line break or another control character, a tab apart. */
bool has_control(struct span text);

/* Whether the text is made of ASCII letters, digits and the characters in `others`. */
bool is_made_of(struct span text, const char *others);

/* Whether a path can be put before others in a URL, without leading to another host. */
bool is_path_prefix(struct span path);
