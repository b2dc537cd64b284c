#include "proxy/core/view/delivery.h"

#include <inttypes.h>

#include "base/memory.h"
#include "proxy/core/entry/entry_build.h"
#include "proxy/core/entry/passthrough.h"
#include "proxy/core/view/view_job.h"
#include "proxy/loop/work.h"

/* Checking and copying this much takes the loop about a tenth of a millisecond. */
enum { READ_ON_LOOP_MAX = 512 << 10 };

/* What the caller wants */

void delivery_choose_view(struct delivery *d, const struct cached_response *response)
{
    d->view = request_view(d->wait->request);
    if (d->wait->request->quotes_beside_files && response->layout.blocks_size > 0)
        d->view.max_tokens -= d->view.max_tokens / 2;
}

/* The caller's or else the endpoint's query. A failure is passed on as it is. "@" asks for the
 * whole, in spite of the endpoint's query. */
static struct selector query_of(const struct request *request,
                                const struct cached_response *response)
{
    struct span own = request->options.query;
    bool is_ours = request->origin == ORIGIN_PROXY;
    struct span text = own.n > 0 || is_ours ? own : span_of(request->policy->rule.query);
    if (text.n == 0 || span_is(span_trim(text), "@") || response->answer.code != 0 ||
        request->options.raw || !request_is_tool(request))
        return (struct selector){SELECT_NOTHING};
    enum selector_kind kind = own.n > 0 ? SELECT_QUERY : SELECT_ENDPOINT;
    return (struct selector){is_ours ? SELECT_WATCHED : kind, text};
}

/* Whether the caller gets the upstream's own result, or what a budget or a query leaves of it. The
 * result of a query does not fit a typed tool's outputSchema, so it cannot replace that result. */
static bool is_passthrough(const struct delivery *d, const struct cached_response *response)
{
    if (!response->passthrough || d->view.with_blocks || d->view.raw || d->position.n > 0)
        return false;
    return d->view.structured >= STRUCTURED_TYPED ||
           query_of(d->wait->request, response).kind == SELECT_NOTHING;
}

static bool has_view(const struct delivery *d, const struct cached_response *response)
{
    return is_passthrough(d, response)
               ? passthrough_is_ready(response, &d->view, d->wait->request->policy)
               : cached_response_has_view(response, &d->view);
}

static bool needs_render(const struct delivery *d, const struct cached_response *response)
{
    const struct request *request = d->wait->request;
    return request_is_tool(request) &&
           (d->position.n > 0 || d->has_other_rules ||
            query_of(request, response).kind != SELECT_NOTHING || !has_view(d, response) ||
            (response->truncated && !d->is_stored));
}

bool delivery_needs_cursors(const struct delivery *d, const struct cached_response *response)
{
    enum selector_kind selects = query_of(d->wait->request, response).kind;
    return selects == SELECT_QUERY || selects == SELECT_ENDPOINT ||
           (d->view.max_tokens > 0 && (response->truncated || !has_view(d, response)));
}

/* The result borrows `cursor_key`. */
static struct view_request view_request_of(const struct delivery *d,
                                           const struct cached_response *source,
                                           struct key *cursor_key)
{
    const struct request *request = d->wait->request;
    const struct settings *settings = request->policy->settings;
    bool reads_on = d->position.n > 0;
    if (d->is_stored)
        *cursor_key =
            signing_key(d->cache->store, settings->config, "cursor", request->caller.headers);
    return (struct view_request){
        .endpoint = reads_on ? d->endpoint : request->name,
        .view = d->view,
        .counter = &settings->counter,
        .cursor_key = d->is_stored ? cursor_key : NULL,
        .position = d->position,
        .rules = d->has_other_rules ? &request->policy->normalize : NULL,
        .is_passthrough = is_passthrough(d, source),
        .selector = reads_on ? d->selector : query_of(request, source),
    };
}

/* Finishing */

/* What the caller would have been sent without us. A cursor reads on in an answer whose original
 * has been counted already. */
static uint64_t tokens_replaced(const struct delivery *d, const struct cached_response *view)
{
    if (d->position.n > 0)
        return 0;
    return cached_response_is_passed(view) || view->original_tokens == 0 ? view->tokens
                                                                         : view->original_tokens;
}

/* The last of the notes, which follow from how the call is answered. */
static void note_age(struct delivery *d)
{
    const struct served *served = d->served;
    struct notes *notes = &d->view.notes;
    notes->age_s = served->age_ms / 1000;
    notes->cached = outcome_is_from_cache(served->outcome) && d->position.n == 0 && !notes->stale &&
                    !(served->is_vouched && served->outcome == OUTCOME_HIT);
}

/* The notes that a model would not learn from the body. An envelope states all but `cached`, which
 * programs that ask for json take from its timestamp. With normalize = off, a result that is or
 * was true stays exact. */
static struct notes notes_to_add(const struct delivery *d, const struct cached_response *view)
{
    const struct notes *all = &d->view.notes;
    if (d->view.raw)
        return (struct notes){0};
    if (d->wait->request->policy->mode == RESULT_PASSTHROUGH && cached_response_is_passed(view))
        return (struct notes){.suspect = all->suspect};
    if (cached_response_is_passed(view) || (view->layout.json_size > 0 && view->envelope.n == 0))
        return *all;
    return (struct notes){.cached = all->cached && d->view.format != VIEW_JSON,
                          .age_s = all->age_s};
}

static enum wait_result finish(const struct delivery *d, const struct cached_response *view)
{
    const struct request *request = d->wait->request;
    struct served *served = d->served;
    if (!request_is_tool(request)) {
        served_set_passed(served,
                          &(struct upstream_reply){REPLY_RESULT, view->parts[0], view->owner}, 0);
    } else if (view->minimum > 0) {
        char *why = xformat("max_tokens = %" PRIu64 " is too small to hold any of this answer; "
                            "%sthe minimum is %" PRIu64,
                            view->view.max_tokens,
                            served->outcome == OUTCOME_BYPASS ? "the tool has run, and " : "",
                            view->minimum);
        served_fail(served, request, 400, span_of(why));
        served->outcome = outcome_is_from_cache(served->outcome) ? OUTCOME_BYPASS : served->outcome;
        free(why);
    } else {
        served_set_response(served, view);
        served->own_response.original_tokens = tokens_replaced(d, view);
        served->notes = d->view.notes;
        served->added = notes_to_add(d, view);
        served->takes_note =
            request->policy->takes_note || d->view.structured == STRUCTURED_WRAPPED;
        served->own_response.tokens += notes_tokens(&served->added);
    }
    return WAIT_DONE;
}

/* Waiting for the response cache */

static void on_made(struct response_waiter *waiter, const struct cached_response *response)
{
    struct delivery *d = CONTAINER_OF(waiter, struct delivery, waiter);
    wait_wake(d->wait, response != NULL ? finish(d, response) : WAIT_FAILED);
}

static void leave(struct wait *wait)
{
    response_cache_leave(wait->target);
}

/* Returns `otherwise` unless a job has taken the waiter on. */
static enum wait_result wait_if_joined(struct delivery *d, enum wait_result otherwise)
{
    if (d->waiter.item == NULL)
        return otherwise;
    d->waiter.done = on_made;
    wait_begin(d->wait, leave, &d->waiter);
    return WAIT_NONE;
}

/* Takes a view that has been or is being made. WAIT_FAILED if there is none. */
static enum wait_result share_view(struct delivery *d, const struct cached_response *head)
{
    struct key cursor_key;
    struct view_request how = view_request_of(d, head, &cursor_key);
    const struct cached_response *view =
        view_job_share(&d->cache->responses, head, &how, &d->waiter);
    return view != NULL ? finish(d, view) : wait_if_joined(d, WAIT_FAILED);
}

static enum wait_result start_work(struct delivery *d, struct view_source source)
{
    struct response_cache *responses = &d->cache->responses;
    if (needs_render(d, source.response)) {
        struct key cursor_key;
        struct view_request how = view_request_of(d, source.response, &cursor_key);
        view_job_start(responses, source, &how, d->wait->request->policy, &d->waiter);
    } else {
        entry_copy_await(responses, source.stored, &d->waiter);
    }
    return wait_if_joined(d, WAIT_NO_MEMORY);
}

enum wait_result deliver_response(struct delivery *d, const struct cached_response *response)
{
    d->has_other_rules = false;
    note_age(d);
    if (!needs_render(d, response))
        return finish(d, response);
    enum wait_result shared = share_view(d, response);
    return shared != WAIT_FAILED ? shared : start_work(d, (struct view_source){response});
}

/* Reading an entry */

static enum entry_depth depth_of(const struct delivery *d, const struct cached_response *head,
                                 bool renders)
{
    if (renders)
        return (d->view.raw && d->position.n == 0) || d->has_other_rules ? READ_ORIGINAL
                                                                         : READ_ANSWER;
    if (d->view.with_blocks && head->layout.blocks_size > 0) /* for meta.images */
        return READ_ANSWER;
    return d->view.with_blocks && !head->view.with_blocks ? READ_ENVELOPE : READ_BODY;
}

static enum wait_result deliver_own_copy(struct delivery *d, const struct found *found,
                                         const struct entry_range *range, bool renders)
{
    struct cached_response response = found->head;
    enum wait_result result = WAIT_FAILED;
    if (entry_copy_now(&response, d->cache->store, &found->entry, range))
        result = renders ? start_work(d, (struct view_source){&response}) : finish(d, &response);
    cached_response_free(&response);
    return result;
}

enum wait_result deliver_entry(struct delivery *d, const struct found *found)
{
    struct cache *cache = d->cache;
    const struct cached_response *head = &found->head;
    d->has_other_rules =
        d->position.n == 0 && entry_has_other_rules(head, d->wait->request->policy);
    note_age(d);
    bool renders = needs_render(d, head);
    enum entry_depth depth = depth_of(d, head, renders);
    if (d->view.raw && d->position.n == 0 && head->layout.original_size == 0)
        return WAIT_FAILED;
    enum wait_result shared = renders ? share_view(d, head) : WAIT_FAILED;
    if (shared != WAIT_FAILED)
        return shared;

    struct entry_range range =
        entry_range_of(&found->entry, head, depth, request_is_tool(d->wait->request));
    if (work_is_large(range.size) ||
        (!renders && entry_copy_count_read(&cache->read_counts, range.id))) {
        const struct cached_response *copy = entry_copy_find(&cache->responses, &range);
        if (copy != NULL)
            return renders ? start_work(d, (struct view_source){copy}) : finish(d, copy);
        if (range.size > READ_ON_LOOP_MAX || head->is_upgraded)
            return start_work(d, (struct view_source){head, &range});
        entry_copy_note_demand(&cache->responses, &range);
        if (!memory_has_room(range.size))
            return WAIT_NO_MEMORY;
    }
    return deliver_own_copy(d, found, &range, renders);
}
