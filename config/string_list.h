/* A list of C strings. {0} is empty. */
#pragma once

#include "base/alloc.h"

struct strings {
    char **items; /* ends in NULL if count > 0 */
    size_t count;
};

/* Appends the pointer itself, not a copy. */
void strings_add(struct strings *list, char *item);

bool strings_contain(const struct strings *list, const char *item);
bool strings_equal(const struct strings *a, const struct strings *b);
void strings_sort(struct strings *list);

/* Frees the array and the strings in it, and leaves the list empty. */
void strings_free(struct strings *list);
