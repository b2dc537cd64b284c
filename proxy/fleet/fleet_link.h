/*
 * One attempt to work with the shared store: a connection that runs the operations of fleet.lua in
 * order, and a second that is subscribed to its notifications. Any error, and any reply that takes
 * over a second, ends the link for good. No function here runs a callback.
 */
#pragma once

#include "config/shared_url.h"

#define FLEET_REPLY_MS 1000

struct fleet_link;

/* A reply of the script. It is valid during the callback, and NULL if the link has failed. */
struct redisReply;
typedef void fleet_reply_fn(void *context, const struct redisReply *reply);

struct fleet_link_options {
    const struct shared_url *url;
    const char *state_key, *member; /* borrowed, like the URL */

    void (*on_open)(void *context, struct span run_id); /* that is new each time a server starts */
    void (*on_message)(void *context, struct span message);
    void (*on_failed)(void *context, const char *why); /* once; it must close the link */
    void *context;
};

struct fleet_link *fleet_link_open(const struct fleet_link_options *options);

/* Unlike the others, this runs callbacks: those of the operations that are left. Not from one. */
void fleet_link_close(struct fleet_link *link);

/* Has `on_failed` run soon. */
void fleet_link_fail(struct fleet_link *link, const char *why);

/* `words` are the operation, the epoch and its arguments. `done` may be NULL; else it runs once. */
void fleet_link_run(struct fleet_link *link, const struct span *words, size_t count,
                    fleet_reply_fn *done, void *context);

/* Whether it has failed, or so much awaits a reply that what can be left out should be. */
bool fleet_link_is_busy(const struct fleet_link *link);

/* Reading replies. What is missing or of another type reads as absent, or as -1. */
size_t reply_count(const struct redisReply *reply);
const struct redisReply *reply_at(const struct redisReply *reply, size_t index);
struct span reply_text(const struct redisReply *reply);
int64_t reply_number(const struct redisReply *reply);

/* A number as an argument. The span lasts as long as the enclosing block. */
#define WORD_OF(number) word_of((char[24]){0}, number)
struct span word_of(char text[24], uint64_t number);
