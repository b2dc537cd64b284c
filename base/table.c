#include "base/table.h"

#include <assert.h>
#include <sodium.h>

#include "base/alloc.h"

static uint64_t hash_of(const struct table *table, struct span key)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)(key.n > 0 ? key.p : ""), key.n,
                     table->seed);
    return hash;
}

static struct table_node **bucket_of(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void link_node(struct table *table, struct table_node *node)
{
    struct table_node **bucket = bucket_of(table, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void grow(struct table *table)
{
    struct table old = *table;
    if (old.bucket_count == 0)
        randombytes_buf(table->seed, sizeof table->seed);
    table->bucket_count = old.bucket_count > 0 ? old.bucket_count * 2 : 16;
    table->buckets = xcalloc(table->bucket_count, sizeof(struct table_node *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct table_node *node = old.buckets[i], *next; node != NULL; node = next) {
            next = node->next;
            link_node(table, node);
        }
    }
    free(old.buckets);
}

struct table_node *table_find(const struct table *table, struct span key)
{
    if (table->count == 0)
        return NULL;
    uint64_t hash = hash_of(table, key);
    struct table_node *node = *bucket_of(table, hash);
    while (node != NULL && !(node->hash == hash && span_equal(node->key, key)))
        node = node->next;
    return node;
}

void table_add(struct table *table, struct table_node *node, struct span key)
{
    if (table->count++ == table->bucket_count)
        grow(table);
    node->key = key;
    node->hash = hash_of(table, key);
    link_node(table, node);
}

void table_remove(struct table *table, struct table_node *node)
{
    struct table_node **at = bucket_of(table, node->hash);
    while (*at != node)
        at = &(*at)->next;
    *at = node->next;
    table->count--;
}

void table_free(struct table *table)
{
    assert(table->count == 0);
    free(table->buckets);
    *table = (struct table){0};
}
