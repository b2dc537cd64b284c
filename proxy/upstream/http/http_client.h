/* libcurl's multi interface on the loop, with the settings that every transfer shares. */
#pragma once

#include <curl/curl.h>

#include "config/config.h"

struct http;

/* Lives inside its owner. */
struct transfer {
    CURL *easy;
    void (*on_done)(struct transfer *transfer, CURLcode code); /* it has been stopped by then */
};

/* NULL if the URL or ca_file is unusable; `why` gains the cause. `config` must outlive it. */
struct http *http_new(const struct upstream_config *config, struct buf *why);
void http_free(struct http *http); /* accepts NULL */

/* An easy handle with the protocols, trust roots and proxy of every request that we make, also to
 * an authorization server. The caller cleans it up. */
CURL *http_easy_new(const struct upstream_config *config, bool is_loopback);

/* The cookies of one session with the upstream. A load balancer routes by them. */
struct cookie_jar *cookie_jar_new(void);

/* Both accept NULL. A transfer that uses the jar holds a reference until it is cleaned up. */
struct cookie_jar *cookie_jar_ref(struct cookie_jar *jar);
void cookie_jar_unref(struct cookie_jar *jar);

/* Gives the transfer an easy handle, which its owner cleans up. `cookies` may be NULL. */
void http_prepare(struct http *http, struct transfer *transfer, const struct cookie_jar *cookies);

/* Neither may be called from a callback of libcurl's. */
void http_start(struct http *http, struct transfer *transfer);
void http_stop(struct http *http, struct transfer *transfer);
