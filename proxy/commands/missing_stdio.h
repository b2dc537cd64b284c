/*
 * A client that launches the proxy without --stdio would wait for an answer until it times out. So
 * for the first seconds of serving HTTP, this looks for a client's first request on standard input,
 * and answers it with an error that names the flag. Any other input stays unread, since it may be
 * meant for another process.
 */
#pragma once

struct missing_stdio;

/* `on_found` runs once such a client has been told. */
struct missing_stdio *missing_stdio_watch(void (*on_found)(void *context), void *context);
void missing_stdio_free(struct missing_stdio *watch); /* accepts NULL */
