/* The cookies of one session with the upstream. A load balancer routes by them. */
#pragma once

#include <curl/curl.h>

struct cookie_jar;

struct cookie_jar *cookie_jar_new(void);

/* Both accept NULL. A transfer that uses the jar holds a reference until it is cleaned up. */
struct cookie_jar *cookie_jar_ref(struct cookie_jar *jar);
void cookie_jar_unref(struct cookie_jar *jar);

/* The transfer sends the jar's cookies, and stores there those that it receives. */
void cookie_jar_attach(const struct cookie_jar *jar, CURL *easy);
