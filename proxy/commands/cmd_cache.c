/* `cache stats|list|show|purge`: tables for people, and JSON for scripts. */
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>
#include <uv.h>

#include "base/log.h"
#include "cache/admin.h"
#include "proxy/commands/commands.h"
#include "proxy/core/call.h"
#include "proxy/fleet/fleet.h"
#include "proxy/frontend/ops/inventory.h"
#include "json/json.h"

enum { KEY_BYTES_IN_TABLE = KEY_SHORT_DIGITS / 2 };

struct totals {
    uint64_t entries, expired, bytes;
};

#define TOTALS_JSON ",\"entries\":%" PRIu64 ",\"expired\":%" PRIu64 ",\"bytes\":%" PRIu64

struct cache_command {
    const struct cache_config *cache;
    struct selection selection;
    bool json, is_misused, has_store;
    bool lacks_shared_url; /* it holds a secret that only the service has */
    struct buf out, error;

    /* What is selected, for all actions but `purge` */
    struct inventory all;
    struct disk_usage usage;
    int name_width;
};

/* A value as a table shows it. */
struct cell {
    char text[32];
};

static struct cell size_cell(uint64_t bytes)
{
    static const char units[] = "KMGTPE";
    struct cell cell;
    double size = (double)bytes / 1024;
    size_t unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    if (bytes < 1024)
        snprintf(cell.text, sizeof cell.text, "%" PRIu64 "B", bytes);
    else
        snprintf(cell.text, sizeof cell.text, "%.1f%c", size, units[unit]);
    return cell;
}

/* In the largest unit that divides it or fits it three times, so that 90s stays 90s. */
static struct cell duration_cell(uint64_t ms)
{
    static const struct {
        uint64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};
    struct cell cell = {"-"};
    for (size_t i = 0; ms != UINT64_MAX && i < COUNT(units); i++) {
        uint64_t count = ms / units[i].ms;
        if (units[i].ms == 1 || count >= 3 || (count > 0 && ms % units[i].ms == 0)) {
            snprintf(cell.text, sizeof cell.text, "%" PRIu64 "%s", count, units[i].name);
            break;
        }
    }
    return cell;
}

/* Names come from the upstream. Returns the number of characters written. */
static int add_escaped(struct buf *out, const char *text)
{
    size_t at = out->n;
    log_escape(out, span_of(text));
    int width = 0;
    for (; at < out->n; at++)
        width += (out->p[at] & 0xc0) != 0x80;
    return width;
}

static void add_name_cell(struct buf *out, const struct cache_command *request, const char *name)
{
    int width = add_escaped(out, name);
    buf_printf(out, "%*s", request->name_width - width, "");
}

static bool take_inventory(struct cache_command *request)
{
    struct scan scan = {request->selection, .visit = inventory_add, .context = &request->all};
    if (!admin_scan(request->cache->dir, &scan, &request->usage, &request->error))
        return false;
    inventory_sort(&request->all);
    struct buf scratch = {0};
    request->name_width = (int)strlen("ENDPOINT");
    for (size_t i = 0; i < request->all.count; i++, scratch.n = 0) {
        int width = add_escaped(&scratch, request->all.items[i].endpoint);
        request->name_width = MAX(request->name_width, width);
    }
    buf_free(&scratch);
    return true;
}

static struct totals add_up(const struct cache_command *request, size_t from, size_t to)
{
    struct totals totals = {0};
    for (size_t i = from; i < to; i++) {
        const struct inventory_item *item = &request->all.items[i];
        totals.entries += item->listed;
        totals.expired += item->listed && item->expired;
        totals.bytes += item->bytes;
    }
    return totals;
}

static void write_endpoints(struct cache_command *request)
{
    struct buf *out = &request->out;
    for (size_t from = 0, to = 0; from < request->all.count; from = to) {
        const char *name = request->all.items[from].endpoint;
        while (to < request->all.count && strcmp(request->all.items[to].endpoint, name) == 0)
            to++;
        struct totals totals = add_up(request, from, to);
        if (request->json) {
            js_comma(out);
            buf_add_string(out, "{\"endpoint\":");
            js_quote(out, span_of(name));
            buf_printf(out, TOTALS_JSON "}", totals.entries, totals.expired, totals.bytes);
        } else {
            add_name_cell(out, request, name);
            buf_printf(out, "  %8" PRIu64 "  %8" PRIu64 "  %8s\n", totals.entries, totals.expired,
                       size_cell(totals.bytes).text);
        }
    }
}

static void write_stats_json(struct cache_command *request)
{
    struct buf *out = &request->out;
    struct totals totals = add_up(request, 0, request->all.count);
    const struct disk_usage *usage = &request->usage;
    buf_add_string(out, "{\"directory\":");
    js_quote(out, span_of(request->cache->dir));
    buf_printf(out, ",\"format_version\":%d" TOTALS_JSON, usage->format_version, totals.entries,
               totals.expired, usage->bytes);
    buf_printf(out, ",\"max_size\":%" PRIu64 ",\"disk_bytes\":%" PRIu64 ",\"endpoints\":[",
               request->cache->max_size, usage->disk_bytes);
    write_endpoints(request);
    buf_add_string(out, "]}\n");
}

static void write_stats_table(struct cache_command *request)
{
    struct buf *out = &request->out;
    struct totals totals = add_up(request, 0, request->all.count);
    buf_add_string(out, "Directory  ");
    add_escaped(out, request->cache->dir);
    buf_printf(out, "\nEntries    %" PRIu64 " (%" PRIu64 " expired)\n", totals.entries,
               totals.expired);
    buf_printf(out, "In use     %s of %s\nOn disk    %s\n", size_cell(request->usage.bytes).text,
               size_cell(request->cache->max_size).text, size_cell(request->usage.disk_bytes).text);
    if (request->all.count > 0)
        buf_printf(out, "\n%-*s  %8s  %8s  %8s\n", request->name_width, "ENDPOINT", "ENTRIES",
                   "EXPIRED", "SIZE");
    write_endpoints(request);
}

static void write_list_json(struct cache_command *request)
{
    inventory_write(&request->out, &request->all);
    buf_add_char(&request->out, '\n');
}

static void write_list_table(struct cache_command *request)
{
    struct buf *out = &request->out;
    buf_printf(out, "%-*s  %-*s  %8s  %6s  %6s\n", request->name_width, "ENDPOINT",
               2 * KEY_BYTES_IN_TABLE, "KEY", "SIZE", "AGE", "TTL");
    for (size_t i = 0; i < request->all.count; i++) {
        const struct inventory_item *item = &request->all.items[i];
        if (!item->listed)
            continue;
        char key[2 * KEY_BYTES_IN_TABLE + 1];
        sodium_bin2hex(key, sizeof key, item->key.bytes, KEY_BYTES_IN_TABLE);
        add_name_cell(out, request, item->endpoint);
        buf_printf(out, "  %s  %8s  %6s  %6s%s\n", key, size_cell(item->bytes).text,
                   duration_cell(item->age_ms).text, duration_cell(item->ttl_ms).text,
                   item->expired ? "  expired" : "");
    }
}

static bool stats(struct cache_command *request)
{
    (request->json ? write_stats_json : write_stats_table)(request);
    return true;
}

static bool list(struct cache_command *request)
{
    (request->json ? write_list_json : write_list_table)(request);
    return true;
}

static bool refuse_key(struct cache_command *request, const char *key)
{
    buf_printf(&request->error, "no entry in %s has the key %s", request->cache->dir, key);
    return false;
}

static void write_details(struct cache_command *request, const struct inventory_item *item,
                          const struct entry_details *details)
{
    struct buf *out = &request->out;
    if (request->json) {
        entry_details_write(out, item, details);
        buf_add_char(out, '\n');
        return;
    }
    char key[2 * sizeof item->key + 1];
    buf_add_string(out, "Endpoint  ");
    add_escaped(out, item->endpoint);
    buf_printf(out, "\nKey       %s\nState     %s\nAge       %s\nTTL       %s\nSize      %s\n",
               sodium_bin2hex(key, sizeof key, item->key.bytes, sizeof item->key), details->state,
               duration_cell(item->age_ms).text, duration_cell(item->ttl_ms).text,
               size_cell(item->bytes).text);
    buf_printf(out, "\nEnvelope\n%.*s\n\nOriginal\n%.*s\n", SPAN_ARG(buf_span(&details->envelope)),
               SPAN_ARG(buf_span(&details->original)));
}

static bool show(struct cache_command *request)
{
    struct entry_copy copy = {0};
    struct frame frame;
    const struct inventory_item *item = inventory_first(&request->all);
    bool done = item == NULL || admin_copy(request->cache->dir, item->id, &copy, &request->error);
    if (done && (item == NULL || !frame_read(&frame, buf_span(&copy.frame))))
        done = refuse_key(request, request->selection.key);
    if (done) {
        struct entry_details details = entry_details_of(&frame.entry, copy.is_invalidated);
        write_details(request, item, &details);
        entry_details_free(&details);
    }
    buf_free(&copy.frame);
    return done;
}

static void on_confirmed(void *has_ended, bool is_confirmed)
{
    (void)is_confirmed; /* a proxy that is late finds the purge in the log */
    *(bool *)has_ended = true;
}

/* Has every proxy of the fleet purge, and waits a bounded time for them. */
static bool purge_fleet(const struct cache_config *config, struct selection selection,
                        struct buf *error)
{
    if (selection.glob != NULL && selection.glob[0] == '\0')
        return true; /* it selects nothing, but would be read back as selecting everything */
    log_set_level(LEVEL_ERROR);
    struct key secret; /* the fleet's, only if the shared store is empty */
    randombytes_buf(&secret, sizeof secret);
    struct fleet *fleet = fleet_new(config->shared_url, config->name_space, &secret,
                                    (struct fleet_position){0}, &(struct fleet_hooks){0});
    fleet_publish(fleet, &(struct fleet_event){EVENT_PURGE, .selection = selection});
    while (fleet->state == FLEET_STARTING)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    bool has_ended = !fleet_confirm(fleet, on_confirmed, &has_ended);
    while (!has_ended)
        uv_run(uv_default_loop(), UV_RUN_ONCE);

    bool is_published = fleet->outbox_count == 0;
    if (!is_published)
        buf_printf(error,
                   "purged on this host only, since the shared store at %s cannot be used: %s",
                   fleet->url.shown, fleet->problem);
    fleet_stop(fleet);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    fleet_free(fleet);
    return is_published;
}

static bool purge(struct cache_command *request)
{
    uint64_t count;
    struct selection selection = request->selection;
    if (!admin_purge(request->cache->dir, selection, &count, &request->error))
        return false;
    if (request->lacks_shared_url) {
        buf_add_string(&request->error,
                       "purged on this host only, since shared_url needs a variable "
                       "that is not set here; set it, or send DELETE /-/cache");
        return false;
    }
    bool is_in_fleet = request->cache->shared_url != NULL;
    if (is_in_fleet && !purge_fleet(request->cache, selection, &request->error))
        return false;
    if (!request->has_store) {
        buf_printf(&request->error,
                   "%snothing was purged here. A service has a directory of its own, such as "
                   "/var/cache/ergo-mcp-proxy: name it with --cache-dir",
                   is_in_fleet ? "the fleet was told, but " : "");
        return false;
    }
    if (count == 0 && selection.key != NULL && !is_in_fleet)
        return refuse_key(request, selection.key);
    if (count == 0 && selection.glob != NULL && inventory_is_key(selection.glob)) {
        buf_printf(&request->error,
                   "no endpoint is named %s; to remove the entry with that key, "
                   "run: cache purge --key %s",
                   selection.glob, selection.glob);
        request->is_misused = true;
        return false;
    }
    if (request->json)
        buf_printf(&request->out, "{\"purged\":%" PRIu64 "}\n", count);
    else
        buf_printf(&request->out, "Purged %" PRIu64 " %s%s\n", count,
                   count == 1 ? "entry" : "entries",
                   is_in_fleet ? " here, and told the fleet" : "");
    return true;
}

typedef bool action(struct cache_command *request);

/* NULL, with the reason in `error`, if the operands are not an action and at most one glob. */
static action *find_action(const struct arguments *arguments, struct buf *error)
{
    static const struct {
        const char *name;
        action *run;
    } actions[] = {{"stats", stats}, {"list", list}, {"show", show}, {"purge", purge}};
    if (arguments->operand_count == 0) {
        buf_add_string(error, "cache needs an action: stats, list, show or purge");
        return NULL;
    }
    if (arguments->operand_count > 2) {
        buf_add_string(error, "cache takes one glob; quote it, so that the shell leaves it alone");
        return NULL;
    }
    for (size_t i = 0; i < COUNT(actions); i++)
        if (strcmp(arguments->operands[0], actions[i].name) == 0)
            return actions[i].run;
    buf_printf(error, "cache has no action \"%s\" (try stats, list, show or purge)",
               arguments->operands[0]);
    return NULL;
}

/* The operand of `show` is a key, and that of the others a glob. */
static bool read_selection(struct cache_command *request, const struct arguments *arguments,
                           action *run)
{
    const char *operand = arguments->operand_count > 1 ? arguments->operands[1] : NULL;
    struct selection *selection = &request->selection;
    *selection = (struct selection){operand, arguments->key};
    if (run == show && operand != NULL)
        *selection = (struct selection){.key = operand};

    if (operand != NULL && arguments->key != NULL)
        buf_add_string(&request->error, "cache takes --key or an operand, but not both");
    else if (run == show && selection->key == NULL)
        buf_add_string(&request->error, "cache show needs a key, as `cache list` prints it");
    else if (selection->key != NULL && !inventory_is_key(selection->key))
        buf_printf(&request->error, "\"%s\" is no key: " KEY_RULE, selection->key);
    return request->error.n == 0;
}

/* Output waits until the store is closed, so that a slow pager holds up no proxy. */
static bool print(struct cache_command *request)
{
    if (fputs(buf_string(&request->out), stdout) != EOF && fflush(stdout) == 0)
        return true;
    buf_printf(&request->error, "cannot write the output: %s", strerror(errno));
    return false;
}

/* A shell and a service have different defaults. It goes to standard error, so that scripts can
 * read the output as it is. */
static void name_directory(const struct cache_command *request)
{
    struct buf name = {0};
    add_escaped(&name, request->cache->dir);
    fprintf(stderr, "ergo-mcp-proxy: %s store in %s\n",
            request->has_store ? "using the" : "there is no", buf_string(&name));
    buf_free(&name);
}

static int run_action(action *run, const struct arguments *arguments, struct cache_command *request)
{
    const struct settings *settings = arguments->settings;
    request->cache = &settings->config->cache;
    request->lacks_shared_url = strings_contain(&settings->config->skipped_keys, "shared_url");
    request->has_store = admin_has_store(request->cache->dir);
    if (run != stats || !request->has_store) /* the output of `stats` names it */
        name_directory(request);
    bool done = (run == purge || take_inventory(request)) && run(request) && print(request);
    if (request->is_misused)
        return EXIT_USAGE;
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_cache(const struct arguments *arguments)
{
    struct cache_command request = {.json = arguments->json};
    action *run = find_action(arguments, &request.error);
    bool is_valid = run != NULL && read_selection(&request, arguments, run);
    int status = is_valid ? run_action(run, arguments, &request) : EXIT_USAGE;
    if (request.error.n > 0) {
        request.out.n = 0;
        add_escaped(&request.out, buf_string(&request.error));
        fprintf(stderr, "ergo-mcp-proxy: %s\n", buf_string(&request.out));
    }
    inventory_free(&request.all);
    buf_free(&request.out);
    buf_free(&request.error);
    return status;
}
