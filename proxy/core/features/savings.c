#include "proxy/core/features/savings.h"

#include <assert.h>
#include <sodium.h>
#include <stdio.h>

#include "proxy/core/call.h"
#include "proxy/core/stats_file.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"
#include "proxy/upstream/http/url.h"

enum { SAVE_AFTER_MS = 5000 };

struct savings {
    struct feature feature;
    char *dir;
    struct timer *timer;
    enum { SAVED, COUNTING, SAVING } state; /* the timer runs while COUNTING */
    struct server_stats unsaved;
    struct server_stats saving; /* the worker's, while SAVING */
    bool has_failed;            /* likewise */
};

static struct savings *savings_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct savings, feature);
}

static bool has_unsaved(const struct savings *savings)
{
    return savings->unsaved.figures[FIGURE_CALLS] + savings->unsaved.figures[FIGURE_PAGES] > 0;
}

static void save_later(struct savings *savings)
{
    assert(savings->state == SAVED);
    savings->state = COUNTING;
    timer_start(savings->timer, SAVE_AFTER_MS);
}

static void on_done(struct feature *feature, struct call *call)
{
    struct savings *savings = savings_of(feature);
    const struct served *served = &call->served;
    const struct cached_response *response = served->response;
    int64_t *figures = savings->unsaved.figures;
    if (!request_is_counted(&call->request))
        return;

    /* Without the proxy nobody would ask for a page or a query, so all of it is a cost. A stale
     * answer in place of a failure is no hit: the server was asked. */
    bool is_page = call->endpoint != NULL && call->endpoint->built_in;
    bool has_failed = served->code != 0 || call->delivery.view.notes.stale;
    figures[is_page ? FIGURE_PAGES : FIGURE_CALLS]++;
    figures[FIGURE_HITS] +=
        !is_page && outcome_is_from_cache(served->outcome) && !call->delivery.view.notes.stale;
    if (response != NULL) {
        figures[FIGURE_SENT_TOKENS] += (int64_t)response->tokens;
        figures[FIGURE_SERVER_TOKENS] += is_page ? 0 : (int64_t)response->original_tokens;
    }
    if (response != NULL && !has_failed) {
        figures[FIGURE_SAVED_MS] += is_page ? 0 : (int64_t)response->execution_time_ms;
        figures[FIGURE_SAVED_MS] -= (int64_t)(clock_now_us() - call->request.started_us) / 1000;
    }
    if (savings->state == SAVED)
        save_later(savings);
}

static void save(void *context)
{
    struct savings *savings = context;
    savings->has_failed = !stats_file_add(savings->dir, &savings->saving);
}

static void on_saved(void *context)
{
    struct savings *savings = context;
    assert(savings->state == SAVING);
    savings->state = SAVED;
    for (size_t i = 0; savings->has_failed && i < FIGURE_COUNT; i++)
        savings->unsaved.figures[i] += savings->saving.figures[i];
    if (has_unsaved(savings) && !savings->has_failed) /* else the next call tries again */
        save_later(savings);
}

static void start_saving(void *context)
{
    struct savings *savings = context;
    const char *name = upstream_status(savings->feature.pipeline->upstream).name;
    if (name[0] != '\0')
        snprintf(savings->unsaved.name, sizeof savings->unsaved.name, "%s", name);
    if (savings->state != COUNTING)
        return;
    timer_stop(savings->timer);
    savings->state = SAVING;
    savings->saving = savings->unsaved;
    memset(savings->unsaved.figures, 0, sizeof savings->unsaved.figures);
    work_run(WORK_LARGE, save, on_saved, savings);
}

/* Not only at the very end: a client may kill the proxy while that waits for its child to exit. */
static void on_stop(struct feature *feature)
{
    start_saving(savings_of(feature));
}

static void free_feature(struct feature *feature)
{
    struct savings *savings = savings_of(feature);
    assert(savings->state != SAVING);
    if (has_unsaved(savings))
        stats_file_add(savings->dir, &savings->unsaved);
    timer_free(savings->timer);
    free(savings->dir);
}

/* Arguments, and all of an address but its origin, may hold secrets, so they only enter the hash.
 * The cache's own identity would give a server a row for each directory that it is started in. */
static void identify(struct server_stats *server, const struct config *config)
{
    const struct upstream_config *upstream = &config->upstream;
    struct key key = KEY_OF(span_of(upstream->url), span_of(config->cache.name_space));
    for (size_t i = 0; i < upstream->command.count; i++)
        key = KEY_OF(key_span(&key), span_of(upstream->command.items[i]));
    sodium_bin2hex(server->id, sizeof server->id, key.bytes, sizeof server->id / 2);

    char *origin = upstream->url != NULL ? url_origin(upstream->url) : NULL;
    const char *program = upstream->command.count > 0 ? basename(upstream->command.items[0]) : "";
    snprintf(server->source, sizeof server->source, "%s", origin != NULL ? origin : program);
    free(origin);
}

void savings_add(struct pipeline *pipeline, const struct config *config)
{
    struct savings *savings = xcalloc(1, sizeof *savings);
    savings->feature = (struct feature){.done = on_done, .stop = on_stop, .free = free_feature};
    savings->dir = xstrdup(config->cache.dir);
    savings->timer = timer_new(start_saving, savings);
    identify(&savings->unsaved, config);
    pipeline_add(pipeline, &savings->feature);
}
