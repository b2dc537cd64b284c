/* The REST frontend: a request is a call, and every reply is an envelope. */
#pragma once

#include "proxy/core/core.h"
#include "proxy/http/exchange.h"

/* Calls the endpoint that the path names. For Open WebUI, the reply is that of open_webui.c. */
void rest_serve(struct core *core, struct exchange *x, bool for_open_webui);

/* Replies with a failure of our own, to a request that has not become a call. */
void rest_refuse(const struct core *core, struct exchange *x, int status, const char *why);

/* Replies with the envelope that ended a call, or with 304 if the client has it. */
void rest_reply(struct exchange *x, const struct served *served);

/* Replies, perhaps later, with the page for a success whose envelope is whole and in JSON. */
void rest_reply_page(struct exchange *x, const struct served *served, struct settings *settings,
                     const struct page_config *page);

/* Replies with the text that an MCP client would get, as one string. */
void rest_reply_open_webui(struct exchange *x, const struct served *served);

/* Writes `opening`, a URI and `closing`, from two JSON strings within `owner`, which may be NULL.
 * Unless they are a media type and base64, it writes nothing and returns false. */
bool rest_write_data_uri(struct rope *out, struct span type_string, struct span data_string,
                         struct blob *owner, const char *opening, const char *closing);

static inline bool rest_is_read(const struct exchange *x)
{
    return x->request.method == HTTP_GET || x->request.method == HTTP_HEAD;
}
