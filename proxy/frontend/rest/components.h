/*
 * JSON Schemas, made fit to share one OpenAPI document.
 *
 * Open WebUI resolves references only within components/schemas. So each definition, and whatever
 * else a `$ref` points to, becomes a component of its own. What is not valid JSON Schema is left
 * out, since a strict client would refuse the whole document for it.
 */
#pragma once

#include <sys/queue.h>

#include "base/buf.h"
#include "base/table.h"

#define COMPONENTS_PREFIX "#/components/schemas/"

/* It borrows the schemas that it is given. */
struct components {
    TAILQ_HEAD(, component) all;
    struct table by_name, by_address;
};

void components_init(struct components *components);
void components_free(struct components *components);

/* Makes a whole schema a component. The first to ask for a plain name gets it. */
void components_add(struct components *components, struct span name, struct span schema);

/* Writes a schema. The components that it needs get names that start with `owner`. */
void components_write_schema(struct components *components, struct buf *out, struct span owner,
                             struct span schema);

/* Writes the object for components/schemas. */
void components_write(struct components *components, struct buf *out);
