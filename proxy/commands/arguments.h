/* The command line: which command it names, and whether that command takes those flags. */
#pragma once

#include "proxy/commands/commands.h"

struct invocation {
    int (*run)(const struct arguments *arguments);
    struct arguments arguments;
    struct strings operands, only; /* owned; `arguments` points into them */
};

/* On bad usage returns false and adds the reason to `why`. Free the invocation either way. */
bool invocation_parse(struct invocation *out, int argc, char **argv, struct buf *why);
void invocation_free(struct invocation *invocation);
