/* Reading a tool's schema. It is valid JSON, but nothing says that it is a valid schema. */
#pragma once

#include "base/buf.h"

/* Types are sets of these bits. The empty set means that the schema does not say. */
enum {
    SCHEMA_STRING = 1 << 0,
    SCHEMA_INTEGER = 1 << 1,
    SCHEMA_NUMBER = 1 << 2,
    SCHEMA_BOOLEAN = 1 << 3,
    SCHEMA_ARRAY = 1 << 4,
    SCHEMA_OBJECT = 1 << 5,
    SCHEMA_NULL = 1 << 6,
};

/* The types that a JSON value has: an integer is a number too. */
unsigned schema_type_of(struct span value);

/* The type that a JSON string such as "integer" names, or 0. */
unsigned schema_type_named(struct span name);

/* Writes "an integer or null" and the like. */
void schema_describe_types(struct buf *out, unsigned types);

struct argument {
    bool declared;
    unsigned types, item_types;
};

struct argument schema_argument(struct span root, struct span name);

/* What a `$ref` (a JSON string) points to within `root`, or absent. */
struct span schema_resolve(struct span root, struct span reference);
