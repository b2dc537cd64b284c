/* The features of a call. Only upstream.c, which lists them, and events/ include this. */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/* pool.c chooses a call's child, and starts and stops the children of sessions and clients. */
extern const struct call_feature pool_feature;

/* local.c answers the methods whose meaning depends on the pairing of eras. */
extern const struct call_feature local_feature;

/* Continues the calls that waited for a backend's subscriptions. */
void local_on_subscriptions(struct subscriptions *subs);

/* server_log.c finds what the server logged during a call. */
extern const struct call_feature server_log_feature;

/* lost_session.c finds out that the upstream has lost a session, and sends its calls again. */
extern const struct call_feature lost_session_feature;
bool ping_shows_lost_session(struct connection *conn, const struct completion *completion);

/* tasks.c records the tasks that begin, and keeps those of different clients apart. */
extern const struct call_feature tasks_feature;

/* result_filter.c makes every paged list end, and leaves out tools that cannot be called. */
extern const struct call_feature result_filter_feature;
void paging_free(struct paging *paging); /* accepts NULL */

/* input_bridge.c carries requests for input between a client and an upstream of different eras. */
extern const struct call_feature input_bridge_feature;

/* For a modern client, a request becomes an input_required result, or is refused. The call, which
 * is still running at the upstream, is suspended until the client's retry resumes it. */
void input_suspend_add(struct upstream_call *call, struct server_request *request,
                       const struct rpc_message *message);

/* Resumes and returns the call that this request is the retry of. NULL if there is none. */
struct upstream_call *input_resume(struct upstream_calls *calls,
                                   const struct upstream_request *request);
