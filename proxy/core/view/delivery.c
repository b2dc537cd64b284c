#include "proxy/core/view/delivery.h"

#include <inttypes.h>

#include "base/memory.h"
#include "proxy/core/entry/untouched.h"
#include "proxy/core/view/view_job.h"
#include "proxy/loop/work.h"

/* Checking and copying this much takes the loop about a tenth of a millisecond. */
enum { READ_ON_LOOP_MAX = 512 << 10 };

/* What the caller wants */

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
    enum selector_kind kind = own.n > 0 ? SELECT_QUERY : SELECT_STANDING;
    return (struct selector){is_ours ? SELECT_WATCHED : kind, text};
}

static bool is_sent_untouched(const struct request *request, const struct cached_response *response)
{
    return response->untouched && !request_wants_envelope(request);
}

/* Whether the response goes to the caller untouched, but may have to be cut to its budget. */
static bool may_cut_untouched(const struct delivery *d, const struct cached_response *response)
{
    const struct request *request = d->wait->request;
    return is_sent_untouched(request, response) &&
           request->policy->mode == RESULT_UNTOUCHED_IN_BUDGET &&
           !untouched_is_known_to_fit(response, d->view) &&
           query_of(request, response).kind == SELECT_NOTHING;
}

/* The result of a query does not fit the tool's outputSchema, so it cannot be structuredContent. */
static bool queries_typed_result(const struct request *request,
                                 const struct cached_response *response)
{
    return is_sent_untouched(request, response) && policy_keeps_schema(request->policy) &&
           request->policy->output_schema.n > 0 && query_of(request, response).kind == SELECT_QUERY;
}

static bool needs_render(const struct delivery *d, const struct cached_response *response)
{
    const struct request *request = d->wait->request;
    if (d->position.n > 0 || d->view.raw || may_cut_untouched(d, response) ||
        query_of(request, response).kind != SELECT_NOTHING)
        return true;
    return request_is_tool(request) && !is_sent_untouched(request, response) &&
           (!cached_response_has_view(response, d->view) || (response->truncated && !d->is_stored));
}

bool delivery_needs_cursors(const struct delivery *d, const struct cached_response *response)
{
    const struct request *request = d->wait->request;
    enum selector_kind selects = query_of(request, response).kind;
    if (selects == SELECT_QUERY || selects == SELECT_STANDING)
        return true;
    if (is_sent_untouched(request, response))
        return may_cut_untouched(d, response);
    return d->view.max_tokens > 0 &&
           (response->truncated || !cached_response_has_view(response, d->view));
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
        .cuts_untouched =
            !reads_on && (may_cut_untouched(d, source) || queries_typed_result(request, source)),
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
    bool is_the_original = is_sent_untouched(d->wait->request, view) && !view->is_cut_untouched;
    return is_the_original || view->original_tokens == 0 ? view->tokens : view->original_tokens;
}

/* An untouched result has no `meta`, and a model does not see `_meta`. A stale answer was once
 * true, so it stays exact where the operator has asked for that. */
static const char *warning_of(const struct delivery *d, const struct cached_response *view)
{
    const struct request *request = d->wait->request;
    if (d->view.raw || !is_sent_untouched(request, view))
        return NULL;
    if (d->view.stale && request->policy->mode != RESULT_UNTOUCHED)
        return "the server is failing, so this is an earlier answer and may be out of date";
    return d->view.suspect;
}

static enum wait_result finish(const struct delivery *d, const struct cached_response *view)
{
    const struct request *request = d->wait->request;
    struct served *served = d->served;
    if (!request_is_tool(request)) {
        served_set_passed(served,
                          &(struct upstream_reply){REPLY_RESULT, view->parts[0], view->owner}, 0);
    } else if (view->minimum > 0 && !is_sent_untouched(request, view)) {
        char *why = xformat("max_tokens = %" PRIu64 " is too small to hold any of this answer; "
                            "%sthe minimum is %" PRIu64,
                            view->view.max_tokens,
                            served->outcome == OUTCOME_BYPASS ? "the tool has run, and " : "",
                            view->minimum);
        served_fail(served, request, 400, span_of(why));
        served->outcome = outcome_is_from_cache(served->outcome) ? OUTCOME_BYPASS : served->outcome;
        free(why);
    } else {
        served_set_response(served, request, view);
        served->own_response.original_tokens = tokens_replaced(d, view);
        served->own_response.view.stale = d->view.stale; /* an untouched one is not rendered anew */
        served->suspect = d->view.suspect;
        served->warning = warning_of(d, view);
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
    if (!needs_render(d, response))
        return finish(d, response);
    enum wait_result shared = share_view(d, response);
    return shared != WAIT_FAILED ? shared : start_work(d, (struct view_source){response});
}

/* Reading an entry */

static bool is_sent(enum response_part part, const struct cached_response *response,
                    const struct request *request)
{
    if (request_wants_envelope(request))
        return part == PART_ENVELOPE;
    return part == PART_CONTENT || (part == PART_ANSWER && response->has_blocks) ||
           (part == PART_ENVELOPE && response->is_packed) ||
           (part == PART_ENVELOPE && request->policy->rule.structured_content &&
            !response->untouched && response->view.format == VIEW_JSON);
}

/* What a shared copy has to hold. A small PART_ANSWER is always in it, so that hits and other views
 * can use the same copy. */
static struct entry_range range_of(const struct found *found, bool is_tool, bool renders,
                                   bool is_raw)
{
    const struct entry *entry = &found->entry;
    struct entry_range range = {entry->id, is_raw ? ENTRY_PARTS : PART_ORIGINAL, .is_tool = is_tool,
                                .is_packed = found->head.is_packed};
    if (!renders && !found->head.has_blocks && work_is_large(entry->parts[PART_ANSWER].n))
        range.part_count = PART_ANSWER;
    for (size_t i = 0; i < range.part_count; i++)
        range.size += entry->parts[i].n;
    return range;
}

/* Reads the first `all_parts` parts, and any others that are sent. */
static enum wait_result deliver_own_copy(struct delivery *d, const struct found *found,
                                         size_t all_parts)
{
    const struct request *request = d->wait->request;
    struct store *store = d->cache->store;
    struct cached_response response = found->head;
    bool is_tool = request_is_tool(request);
    for (size_t i = is_tool ? PART_CONTENT : PART_HEAD; i < ENTRY_PARTS; i++)
        if ((i < all_parts || is_sent((enum response_part)i, &response, request)) &&
            !entry_part(store, &found->entry, i, &response.parts[i]))
            return WAIT_FAILED;
    cached_response_copy(&response, all_parts == ENTRY_PARTS || !request_wants_envelope(request));
    bool is_whole = store_read_is_intact(store) && (!is_tool || cached_response_read(&response));
    enum wait_result result = is_whole ? deliver_response(d, &response) : WAIT_FAILED;
    cached_response_free(&response);
    return result;
}

enum wait_result deliver_entry(struct delivery *d, const struct found *found)
{
    struct cache *cache = d->cache;
    bool is_tool = request_is_tool(d->wait->request), is_raw = d->view.raw && d->position.n == 0;
    if (is_raw && found->entry.parts[PART_ORIGINAL].n == 0)
        return WAIT_FAILED;
    bool renders = needs_render(d, &found->head);
    enum wait_result shared = renders ? share_view(d, &found->head) : WAIT_FAILED;
    if (shared != WAIT_FAILED)
        return shared;

    struct entry_range range = range_of(found, is_tool, renders, is_raw);
    if (work_is_large(range.size) ||
        (!renders && entry_copy_count_read(&cache->read_counts, range.id))) {
        const struct cached_response *copy = entry_copy_find(&cache->responses, &range);
        if (copy != NULL)
            return deliver_response(d, copy);
        if (range.size > READ_ON_LOOP_MAX)
            return start_work(d, (struct view_source){&found->head, &range});
        entry_copy_note_demand(&cache->responses, &range);
        if (!memory_has_room(range.size))
            return WAIT_NO_MEMORY;
    }
    return deliver_own_copy(d, found, renders || !is_tool ? range.part_count : 0);
}
