/* Turns a value as it is written into its items: splits it, and expands "~" and ${NAME}. */
#pragma once

#include "config/value.h"

struct expansion {
    char *const *environment;

    /* The results, which expansion_free() frees. */
    struct strings items;
    struct strings variables; /* the names that were read */
    char *unset_variable;     /* the name that was not set, if that is why it failed */
    char *unsplit_command;    /* a command in one pair of quotes, as the name of one program */
    struct buf why;           /* after a failure; worded to follow the value */
};

bool expand_value(struct expansion *expansion, enum value_syntax syntax, struct span written);
void expansion_free(struct expansion *expansion);

/* The first $NAME in `written` that was probably meant as ${NAME}, or an empty span. */
struct span find_unbraced_variable(struct span written, char *const *environment);
