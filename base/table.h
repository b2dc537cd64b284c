/* A hash table of nodes that live inside their owners. {0} is an empty table. */
#pragma once

#include <stdint.h>

#include "base/span.h"

struct table_node {
    struct table_node *next;
    struct span key; /* borrowed from the owner */
    uint64_t hash;
};

struct table {
    struct table_node **buckets;
    size_t bucket_count, count;
    uint8_t seed[16]; /* random, since clients choose keys */
};

struct table_node *table_find(const struct table *table, struct span key);
void table_add(struct table *table, struct table_node *node, struct span key);
void table_remove(struct table *table, struct table_node *node);

/* The table must be empty. */
void table_free(struct table *table);
