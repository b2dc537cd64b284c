/*
 * A link is one MCP conversation with the upstream. It finds a dialect that works, shakes hands,
 * mints ids, matches responses to them, and opens again after a loss.
 *
 * Only link_reset() calls back before it returns. No callback may free the link.
 */
#pragma once

#include "base/table.h"
#include "proxy/loop/backoff.h"
#include "proxy/upstream/connection/compose.h"
#include "proxy/upstream/transport/transport.h"
#include "proxy/upstream/upstream.h"

struct ending {
    struct upstream_reply reply; /* a failure has only its kind, and `fault` */
    const struct fault *fault;
    bool needs_input; /* the result is input_required */
};

/* A request that awaits its response. It lives inside its owner. */
struct errand {
    void (*on_end)(struct errand *errand, const struct ending *ending);
    struct upstream_call *call; /* that it belongs to; NULL if it is our own */
    uint64_t id;                /* 0 unless it is outstanding */
    struct table_node node;
    TAILQ_ENTRY(errand) entry;
};

struct link_request {
    struct span method;               /* plain text */
    struct span params, input_schema; /* compact, or absent */
    struct speaker speaker;           /* for a modern upstream */
    bool ordered, repeatable;         /* as in struct outgoing */
};

struct link_hooks {
    void (*on_open)(void *context);

    /* It could not be opened, or was lost. Its errands are failed next. */
    void (*on_down)(void *context, const struct fault *fault);

    /* An open link heard from the upstream (NULL), or could not reach it. */
    void (*on_contact)(void *context, const struct fault *fault);

    /* A request or a notification. `origin` is the errand that it certainly belongs to, if any.
     */
    void (*on_message)(void *context, struct errand *origin, const struct rpc_message *message);
};

/* Whom a link speaks for. The spans outlive it. */
struct link_terms {
    enum era preferred;
    struct span identity;   /* forwarded headers */
    struct speaker speaker; /* for initialize */
    struct span version;    /* to ask for in initialize, as plain text; or absent */
};

enum link_state { LINK_IDLE, LINK_OPENING, LINK_OPEN, LINK_DOWN, LINK_CLOSED };

struct link {
    struct site *site;
    struct link_terms terms;
    const struct link_hooks *hooks;
    void *context;

    /* Others may read these. */
    enum link_state state;
    enum dialect dialect;
    struct transport *transport; /* while it is opening or open */
    struct blob *greeting;       /* the latest result of initialize or server/discover */
    uint64_t openings;           /* the upstream knows nothing of an earlier opening */
    struct fault *fault;         /* why it is down; while it is opening, what has failed so far */

    bool kept;      /* it opens again by itself */
    unsigned tried; /* a bit for each dialect of this opening */
    uint64_t last_id;
    struct handshake *handshake;
    struct inbox inbox;
    struct table ids;
    TAILQ_HEAD(, errand) errands; /* oldest first */
    struct backoff backoff;
    struct timer *retry;
};

void link_init(struct link *link, struct site *site, const struct link_terms *terms,
               const struct link_hooks *hooks, void *context);

/* Begins to open, if it is idle or down. A child that is down sits out its backoff. */
void link_open(struct link *link);

/* Whether it should be open even while no call needs it. */
void link_keep(struct link *link, bool kept);

/* Treats an open link as lost. */
void link_reset(struct link *link, const struct fault *fault);

/* For good. Outstanding errands are dropped without a word. */
void link_close(struct link *link);
void link_free(struct link *link);

/* The rest need a transport. */

static inline enum era link_era(const struct link *link)
{
    return link->transport->era;
}

/* Whether the upstream's messages show by themselves which request they belong to. */
static inline bool link_has_streams(const struct link *link)
{
    return link->transport->type->end != NULL;
}

/* With no `errand`, the response is ignored. */
void link_send(struct link *link, struct errand *errand, const struct link_request *request);
void link_notify(struct link *link, const struct link_request *notification);
void link_respond(struct link *link, struct span id, struct span result, struct span error);

/* Opens a legacy upstream's separate stream. False if all its messages come on one anyway. */
bool link_listen(struct link *link, struct errand *errand);

/* Asks the upstream to stop, unless ending the errand says as much. */
void link_cancel(struct link *link, const struct errand *errand);

/* Stops waiting, if it is outstanding: `on_end` does not run. */
void link_end(struct link *link, struct errand *errand);
