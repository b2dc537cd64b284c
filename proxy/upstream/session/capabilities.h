/* Capabilities and log levels: what each side is told that the other can do. No I/O. */
#pragma once

#include "proxy/rpc/message.h"

/* What a child is offered. Roots only if it has one client: a server asks once, for everyone. That
 * client's own capabilities replace these once they are known (events/restart.h). */
#define CHILD_CAPABILITIES "{\"sampling\":{},\"elicitation\":{}}"
#define OWN_CHILD_CAPABILITIES                                                                     \
    "{\"sampling\":{},\"elicitation\":{},\"roots\":{\"listChanged\":true}}"

/* Writes a client's or a server's capabilities, less what does not cross between these eras. */
void capabilities_carry(struct buf *out, struct span capabilities, enum era from, enum era to);

/* Whether a client with these capabilities can answer a server's request. `method` is JSON. */
bool capabilities_cover(struct span capabilities, struct span method, struct span params);

/* Writes the result of server/discover, from the upstream's own or from that of initialize. */
void capabilities_describe(struct buf *out, struct span description, enum era from, enum era to);

/* Severities count from SEVERITY_ALL (debug) up; no message reaches SEVERITY_NONE. */
enum { SEVERITY_ALL = 0, SEVERITY_NONE = 8 };

/* SEVERITY_NONE for a value that names no level. */
int severity_of(struct span level);

/* A JSON string; absent for SEVERITY_NONE. */
struct span severity_name(int severity);
