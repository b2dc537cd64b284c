/*
 * Replies that Open WebUI hands to its model unchanged.
 *
 * It parses a JSON reply and indents it again, which doubles the tokens and rounds decimals. Only a
 * JSON string comes through as it is, in every version and also when the browser makes the call. So
 * the reply is the text of the call's MCP result as one string, with the notes that this has.
 */
#pragma once

#include "proxy/core/view/served.h"
#include "proxy/http/exchange.h"

/* The status is 200 for a failure too, since Open WebUI quotes any other reply inside an error. */
void open_webui_reply(struct exchange *x, const struct served *served);
