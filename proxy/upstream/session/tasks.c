#include "proxy/upstream/session/tasks.h"

#include <sys/param.h>

#include "proxy/loop/timer.h"

enum { TASKS_MAX = 4096, ID_MAX_BYTES = 1024, TTL_MAX_MS = 60 * 60 * 1000 };

static struct span token_key(const uint64_t *token)
{
    return (struct span){(const char *)token, sizeof *token};
}

static void forget(struct task_owners *owners, struct task_owner *owner)
{
    TAILQ_REMOVE(&owners->by_age, owner, entry);
    table_remove(&owners->by_id, &owner->id_node);
    table_remove(&owners->by_token, &owner->token_node);
    buf_free(&owner->id);
    buf_free(&owner->progress_token);
    free(owner);
}

void task_owners_init(struct task_owners *owners)
{
    TAILQ_INIT(&owners->by_age);
}

void task_owners_free(struct task_owners *owners)
{
    for (struct task_owner *owner = TAILQ_FIRST(&owners->by_age), *next; owner != NULL;
         owner = next) {
        next = TAILQ_NEXT(owner, entry);
        forget(owners, owner);
    }
    table_free(&owners->by_id);
    table_free(&owners->by_token);
}

struct task_owner *task_owner_by_id(const struct task_owners *owners, struct span id)
{
    struct buf scratch = {0};
    struct span text = js_text(id, &scratch);
    struct table_node *node = text.n > 0 ? table_find(&owners->by_id, text) : NULL;
    buf_free(&scratch);
    return node != NULL ? CONTAINER_OF(node, struct task_owner, id_node) : NULL;
}

struct task_owner *task_owner_by_token(const struct task_owners *owners, uint64_t our_token)
{
    struct table_node *node = table_find(&owners->by_token, token_key(&our_token));
    return node != NULL ? CONTAINER_OF(node, struct task_owner, token_node) : NULL;
}

void task_owners_add(struct task_owners *owners, const struct upstream_request *request,
                     uint64_t our_token, struct span result)
{
    struct span id = js_get(js_get(result, "task"), "taskId");
    if (js_type(id) != JS_STRING || id.n == strlen("\"\"") || id.n > ID_MAX_BYTES)
        return;
    struct task_owner *owner = task_owner_by_id(owners, id); /* a restarted child may reuse ids */
    if (owner != NULL || owners->by_id.count == TASKS_MAX)
        forget(owners, owner != NULL ? owner : TAILQ_FIRST(&owners->by_age));
    owner = xmalloc(sizeof *owner);
    *owner = (struct task_owner){request->caller->session, .our_token = our_token};
    struct span token = js_get(js_get(request->params, "_meta"), "progressToken");
    if (token.n <= ID_MAX_BYTES)
        buf_add(&owner->progress_token, token);
    js_unquote(&owner->id, id);
    table_add(&owners->by_id, &owner->id_node, buf_span(&owner->id));
    table_add(&owners->by_token, &owner->token_node, token_key(&owner->our_token));
    TAILQ_INSERT_TAIL(&owners->by_age, owner, entry);

    int64_t ttl_ms;
    if (!js_to_int(js_get(js_get(result, "task"), "ttl"), &ttl_ms) || ttl_ms < 0)
        ttl_ms = TTL_MAX_MS;
    owners->kept_until_ms =
        MAX(owners->kept_until_ms, loop_now_ms() + (uint64_t)MIN(ttl_ms, TTL_MAX_MS));
}

void task_owners_end_session(struct task_owners *owners, const struct upstream_session *session)
{
    struct task_owner *owner;
    TAILQ_FOREACH (owner, &owners->by_age, entry)
        if (owner->session == session)
            owner->session = NULL;
}

void task_owners_filter(const struct task_owners *owners, const struct upstream_session *session,
                        struct span result, struct buf *out)
{
    buf_add_string(out, "{\"tasks\":[");
    for (struct js_walk w = js_elements(js_get(result, "tasks")); js_next(&w);) {
        const struct task_owner *owner = task_owner_by_id(owners, js_get(w.value, "taskId"));
        if (session != NULL && owner != NULL && owner->session == session) {
            js_comma(out);
            buf_add(out, w.value);
        }
    }
    buf_add_char(out, ']');
    js_add_members(out, result, (const char *[]){"tasks", NULL});
    buf_add_char(out, '}');
}
