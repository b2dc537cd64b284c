#include "tests/unit/core/rig.h"

#include <ftw.h>
#include <semaphore.h>
#include <stdio.h>

typedef void store_callback(void *context, bool stored);

/* An entry that is not written yet, or an invalidation whose commit is not reported yet. */
struct held_write {
    bool is_entry, has_key, is_over, is_stored;
    struct key key;
    struct entry entry;
    store_callback *done;
    void *context;
    STAILQ_ENTRY(held_write) link;
};

static STAILQ_HEAD(, held_write) held = STAILQ_HEAD_INITIALIZER(held);
static sem_t woken;
static bool is_starting;

__typeof__(store_put) real_put __asm__("__real_store_put"), held_put __asm__("__wrap_store_put");
__typeof__(store_invalidate) real_invalidate __asm__("__real_store_invalidate"), held_invalidate
    __asm__("__wrap_store_invalidate");

bool rig_damages_entries;

__typeof__(entry_part) real_part __asm__("__real_entry_part"), damaged_part
    __asm__("__wrap_entry_part");

bool damaged_part(struct store *store, const struct entry *entry, size_t index, struct span *part)
{
    return !(rig_damages_entries && index > 0) && real_part(store, entry, index, part);
}

static struct held_write *hold(store_callback *done, void *context)
{
    struct held_write *write = xmalloc(sizeof *write);
    *write = (struct held_write){.done = done, .context = context};
    STAILQ_INSERT_TAIL(&held, write, link);
    return write;
}

static void on_written(void *context, bool is_stored)
{
    struct held_write *write = context;
    write->is_over = true;
    write->is_stored = is_stored;
}

void held_put(struct store *store, const struct key *key, const struct entry *entry,
              store_callback *done, void *context)
{
    (void)store;
    struct held_write *write = hold(done, context);
    write->is_entry = true;
    write->has_key = key != NULL;
    write->key = key != NULL ? *key : (struct key){0};
    write->entry = *entry;
}

void held_invalidate(struct store *store, const struct key *tag, store_callback *done,
                     void *context)
{
    real_invalidate(store, tag, done != NULL ? on_written : NULL,
                    done != NULL ? hold(done, context) : NULL);
}

bool rig_commit(struct rig *rig)
{
    struct held_write *write = STAILQ_FIRST(&held);
    if (write == NULL)
        return false;
    STAILQ_REMOVE_HEAD(&held, link);
    if (write->is_entry)
        real_put(rig->cache.store, write->has_key ? &write->key : NULL, &write->entry, on_written,
                 write);
    while (store_poll(rig->cache.store), !write->is_over)
        sem_wait(&woken);
    write->done(write->context, write->is_stored);
    free(write);
    return true;
}

void rig_settle(struct rig *rig)
{
    while (fake_run_job() || rig_commit(rig))
        continue;
}

/* Setting up */

static void on_report(void *context, const char *problem)
{
    (void)context;
    fail_msg("the store reports: %s", problem);
}

static void on_wake(void *context)
{
    (void)context;
    sem_post(&woken);
}

static struct settings *load(const struct rig *rig, const char *config)
{
    char *path = xformat("%s/proxy.conf", rig->dir);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "[endpoint hidden]\nhide = on\n[endpoint *]\nformat = json\n%s",
            config); /* so that a hit needs no job */
    fclose(file);
    struct buf errors = {0};
    struct settings *settings =
        settings_load(&(struct config_flags){.file = path, .cache_dir = rig->dir}, &errors);
    assert_span_is(buf_span(&errors), "");
    free(path);
    return settings;
}

struct rig *rig_start(const char *config)
{
    struct rig *rig = xcalloc(1, sizeof *rig);
    rig->dir = mkdtemp(xstrdup(P_tmpdir "/core-test-XXXXXX"));
    log_set_level(LEVEL_ERROR);
    sem_init(&woken, 0, 0);
    struct settings *settings = load(rig, config);
    rig->cache.store = store_open(&(struct store_options){
        .dir = rig->dir, .max_size = 64 << 20, .report = on_report, .wake = on_wake});
    response_cache_init(&rig->cache.responses, rig->cache.store, rig->dir);
    registry_init(&rig->registry, settings);
    rig->cache.responses.hooks = &rig->pipeline.hooks;
    rig->pipeline =
        (struct pipeline){rig->cache.store, &rig->cache, &rig->registry, &rig->upstream};
    pipeline_init(&rig->pipeline);
    features_start(&rig->features, &rig->pipeline, settings);
    settings_unref(settings);
    return rig;
}

void rig_list_tools(struct rig *rig)
{
    assert_string_equal(rig->upstream.calls[0]->method, "tools/list");
    fake_result(&rig->upstream, 0,
                "{\"tools\":[{\"name\":\"get_a\"},{\"name\":\"get_b\"},{\"name\":\"set_a\"}]}");
    rig_settle(rig);
    rig->upstream.total--;
}

struct rig *rig_new(const char *config)
{
    struct rig *rig = rig_start(config);
    rig_list_tools(rig);
    return rig;
}

void rig_reload(struct rig *rig, const char *config)
{
    struct settings *settings = load(rig, config);
    registry_configure(&rig->registry, settings);
    pipeline_configure(&rig->pipeline, settings);
    settings_unref(settings);
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void rig_free(struct rig *rig)
{
    pipeline_stop(&rig->pipeline);
    pipeline_wake(&rig->pipeline);
    for (rig_settle(rig); rig->upstream.count > 0; rig_settle(rig))
        fake_failure(&rig->upstream, 0, 503);
    response_cache_free(&rig->cache.responses);
    store_close(rig->cache.store);
    pipeline_free(&rig->pipeline);
    registry_free(&rig->registry);
    assert_int_equal(fake_timer_count(), 0);
    nftw(rig->dir, remove_file, 1, FTW_DEPTH | FTW_PHYS);
    free(rig->dir);
    free(rig);
}

/* Callers */

static void on_answered(struct call *call)
{
    struct client_call *client = CONTAINER_OF(call, struct client_call, call);
    const struct served *served = &call->served;
    assert_false(is_starting);
    assert_true(client->is_waiting);
    client->answers++;
    client->is_suspect = served->notes.suspect != NULL;
    client->outcome = served->outcome;
    client->code =
        served->response != NULL ? served->response->answer.code : served->passed->status;
    struct span data = served->response != NULL ? js_get(served->response->envelope, "data")
                                                : served->passed->text;
    snprintf(client->data, sizeof client->data, "%.*s", SPAN_ARG(data));
    rig_leave(client);
}

void rig_prepare_call(struct client_call *client, const char *name, const char *arguments,
                      struct call_options options)
{
    *client = (struct client_call){.call.request = {.origin = ORIGIN_REST, .options = options}};
    snprintf(client->arguments, sizeof client->arguments, "%s", arguments);
    bool is_method = strchr(name, '/') != NULL;
    *(is_method ? &client->call.request.method : &client->call.request.name) = span_of(name);
    *(is_method ? &client->call.request.params : &client->call.request.arguments) =
        span_of(client->arguments);
}

void rig_call(struct rig *rig, struct client_call *client, const char *name, const char *arguments,
              struct call_options options)
{
    rig_prepare_call(client, name, arguments, options);
    rig_start_call(rig, client);
}

void rig_start_call(struct rig *rig, struct client_call *client)
{
    client->call.done = on_answered;
    client->is_waiting = true;
    is_starting = true;
    bool is_answered = call_start(&rig->pipeline, &client->call);
    is_starting = false;
    if (is_answered)
        on_answered(&client->call);
}

void rig_leave(struct client_call *client)
{
    call_end(&client->call);
    client->is_waiting = false;
}
