/*
 * The servers in an MCP client's settings, and the edits that put the proxy in front of one and
 * take it out again. No server is asked, and nothing is remembered: a wrapped entry holds all that
 * is needed to give back its old bytes.
 *
 *   "command": "npx", "args": ["server"]
 *   "command": "PROXY", "args": ["--stdio", FLAG..., "--", "npx", "server"]
 *
 * A remote server's address and headers may be secrets, so they go into the environment:
 *
 *   "url": "https://...", "headers": {"X-Key": "${input:key}"}
 *   "command": "PROXY", "args": ["--stdio", FLAG..., "--url-from-env"],
 *       "env": {"ERGO_MCP_PROXY_URL": "https://...", "ERGO_MCP_PROXY_HEADER_X-Key": "${input:key}"}
 */
#pragma once

#include "config/string_list.h"
#include "proxy/commands/wrap/jsonc.h"

struct server_entry {
    struct span name, project; /* JSON strings; `project` is absent for one of the whole file */
    struct span value;
};

struct client_settings {
    struct jsonc doc;
    struct buf mistake; /* "LINE: cause", if it is not JSON; it then has no entries */
    struct server_entry *items;
    size_t count;
    bool has_section; /* the file has a place for servers, even if that is empty */
};

/* Borrows the text. False on a mistake; free the result either way. */
bool client_settings_parse(struct client_settings *out, struct span text);
void client_settings_free(struct client_settings *settings);

struct wrapper {
    const char *proxy; /* its path */
    struct strings flags;
    bool is_named; /* the user has asked for these very entries */
};

/* Writes the words that go before the server's own, as JSON strings with commas between them. */
void wrapper_write_flags(struct buf *out, const struct wrapper *wrapper);

bool server_entry_is_wrapped(struct span entry, const struct wrapper *wrapper);

/* Each adds its edits and returns NULL, or returns why it leaves the entry alone. */
const char *server_entry_wrap(struct jsonc *doc, struct span entry, const struct wrapper *wrapper);
const char *server_entry_unwrap(struct jsonc *doc, struct span entry,
                                const struct wrapper *wrapper);

/* Writes the members that those change on one line, without the values that may be secrets. */
void server_entry_describe(struct buf *out, struct span entry);
