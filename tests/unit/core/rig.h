/*
 * A pipeline on a real store, with a fake loop and a fake upstream that lists the tools get_a,
 * get_b and set_a. Writes to the store wait for rig_commit(), so a run is the same every time.
 */
#pragma once

#include "proxy/core/call.h"
#include "proxy/core/features/features.h"
#include "tests/unit/core/fake_loop.h"
#include "tests/unit/core/fake_upstream.h"
#include "tests/unit/unit.h"

struct rig {
    char *dir;
    struct upstream upstream;
    struct cache cache;
    struct registry registry;
    struct pipeline pipeline;
    struct features features;
};

/* While it is set, each part of an entry but its head fails its checksum. */
extern bool rig_damages_entries;

/* A caller. It ends its call as soon as it is answered, and keeps what the answer said. */
struct client_call {
    struct call call;
    char arguments[64];
    bool is_waiting, is_suspect;
    unsigned answers;
    enum outcome outcome;
    int code;
    char data[256]; /* the envelope's `data`, or the result of a request that is no tool call */
};

/* The upstream has been asked for its tools; rig_list_tools() answers. */
struct rig *rig_start(const char *config);
void rig_list_tools(struct rig *rig);
struct rig *rig_new(const char *config); /* both of those */
void rig_reload(struct rig *rig, const char *config);

/* Fails what the upstream still has, and asserts that no flight or timer is left. */
void rig_free(struct rig *rig);

/* Makes the oldest write to the store and runs its callback. False if none waits. */
bool rig_commit(struct rig *rig);

/* Runs jobs and writes until none is left. */
void rig_settle(struct rig *rig);

/* The two halves of rig_call(), between which the request can be changed. */
void rig_prepare_call(struct client_call *client, const char *name, const char *arguments,
                      struct call_options options);
void rig_start_call(struct rig *rig, struct client_call *client);

/* A `name` with a slash is a method, and `arguments` are then its params. */
void rig_call(struct rig *rig, struct client_call *client, const char *name, const char *arguments,
              struct call_options options);
void rig_leave(struct client_call *client);
