/* Reads the upstream's tool list into the registry: at the start, and whenever it may have changed.
 */
#pragma once

#include "proxy/core/listing.h"

struct registry_loader {
    struct pipeline *pipeline;
    void (*on_loaded)(void *context); /* after each attempt, whether it failed or not */
    void *context;

    bool has_tried;   /* the first attempt has ended */
    bool owes_report; /* the next list that the upstream gives is to be logged */

    bool is_loading, loads_again, clients_know;
    uint64_t loaded_at_ms;
    struct key digest;         /* of the last list */
    uint64_t identities[1024]; /* hashes of the last identities whose lists were asked for */
    uint8_t seed[16];
    struct listing listing;
};

/* Starts the first attempt, and from now on looks for the tools that the pipeline does not know. */
void registry_loader_start(struct registry_loader *loader, struct pipeline *pipeline,
                           void (*on_loaded)(void *context), void *context);
void registry_loader_stop(struct registry_loader *loader);

/* Reads the list again. Unless `clients_know`, they are told if it has changed. */
void registry_loader_reload(struct registry_loader *loader, bool clients_know);
