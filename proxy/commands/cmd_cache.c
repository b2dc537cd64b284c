/* `cache stats|list|purge [GLOB]`: tables for people, and JSON for scripts. */
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/log.h"
#include "cache/admin.h"
#include "proxy/commands/commands.h"
#include "proxy/core/settings.h"
#include "json/json.h"

enum { KEY_BYTES_IN_TABLE = 6 };

struct item {
    char *endpoint; /* owned */
    struct key key;
    bool listed; /* false if only a cursor can reach it */
    bool expired;
    uint64_t bytes, stored_ms, age_ms, ttl_ms;
};

struct inventory {
    struct item *items; /* owned; by endpoint, then youngest first */
    size_t count, capacity;
    struct disk_usage usage;
    int name_width;
};

struct totals {
    uint64_t entries, expired, bytes;
};

struct request {
    const struct cache_config *cache;
    const char *glob;
    bool json;
    struct buf out, error;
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

static void add_name_cell(struct buf *out, const struct inventory *inventory, const char *name)
{
    int width = add_escaped(out, name);
    buf_printf(out, "%*s", inventory->name_width - width, "");
}

static void add_text_member(struct buf *out, const char *name, const char *text)
{
    js_comma(out);
    buf_printf(out, "\"%s\":", name);
    js_quote(out, span_of(text));
}

/* UINT64_MAX is an age that the clocks cannot bound. */
static void add_number_member(struct buf *out, const char *name, uint64_t number)
{
    js_comma(out);
    if (number == UINT64_MAX)
        buf_printf(out, "\"%s\":null", name);
    else
        buf_printf(out, "\"%s\":%" PRIu64, name, number);
}

static void open_endpoint_object(struct buf *out, const char *endpoint)
{
    js_comma(out);
    buf_add_char(out, '{');
    add_text_member(out, "endpoint", endpoint);
}

static void collect(void *context, const struct frame *frame)
{
    struct inventory *inventory = context;
    if (inventory->count == inventory->capacity) {
        inventory->capacity = MAX(2 * inventory->capacity, 64);
        inventory->items = xrealloc(inventory->items, inventory->capacity * sizeof(struct item));
    }
    const struct entry *entry = &frame->entry;
    uint64_t age_ms = moment_age_ms(entry->stored, moment_now());
    struct item item = {
        .endpoint = span_dup(entry->endpoint),
        .key = frame->key,
        .listed = frame_is_listed(frame),
        .expired = age_ms >= entry->ttl_ms,
        .bytes = frame->bytes.n,
        .stored_ms = entry->stored.wall_ms,
        .age_ms = age_ms,
        .ttl_ms = entry->ttl_ms,
    };
    inventory->items[inventory->count++] = item;
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int order = strcmp(a->endpoint, b->endpoint);
    return order != 0 ? order : (a->stored_ms < b->stored_ms) - (a->stored_ms > b->stored_ms);
}

static bool take_inventory(struct request *request, struct inventory *inventory)
{
    struct scan scan = {{request->glob}, .visit = collect, .context = inventory};
    if (!admin_scan(request->cache->dir, &scan, &inventory->usage, &request->error))
        return false;
    if (inventory->count > 0)
        qsort(inventory->items, inventory->count, sizeof(struct item), compare_items);
    struct buf scratch = {0};
    inventory->name_width = (int)strlen("ENDPOINT");
    for (size_t i = 0; i < inventory->count; i++, scratch.n = 0) {
        int width = add_escaped(&scratch, inventory->items[i].endpoint);
        inventory->name_width = MAX(inventory->name_width, width);
    }
    buf_free(&scratch);
    return true;
}

static void free_inventory(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->items[i].endpoint);
    free(inventory->items);
}

static struct totals add_up(const struct inventory *inventory, size_t from, size_t to)
{
    struct totals totals = {0};
    for (size_t i = from; i < to; i++) {
        const struct item *item = &inventory->items[i];
        totals.entries += item->listed;
        totals.expired += item->listed && item->expired;
        totals.bytes += item->bytes;
    }
    return totals;
}

static void write_endpoints(struct request *request, const struct inventory *inventory)
{
    struct buf *out = &request->out;
    for (size_t from = 0, to = 0; from < inventory->count; from = to) {
        const char *name = inventory->items[from].endpoint;
        while (to < inventory->count && strcmp(inventory->items[to].endpoint, name) == 0)
            to++;
        struct totals totals = add_up(inventory, from, to);
        if (request->json) {
            open_endpoint_object(out, name);
            add_number_member(out, "entries", totals.entries);
            add_number_member(out, "expired", totals.expired);
            add_number_member(out, "bytes", totals.bytes);
            buf_add_char(out, '}');
        } else {
            add_name_cell(out, inventory, name);
            buf_printf(out, "  %8" PRIu64 "  %8" PRIu64 "  %8s\n", totals.entries, totals.expired,
                       size_cell(totals.bytes).text);
        }
    }
}

static void write_stats_json(struct request *request, const struct inventory *inventory)
{
    struct buf *out = &request->out;
    struct totals totals = add_up(inventory, 0, inventory->count);
    buf_add_char(out, '{');
    add_text_member(out, "directory", request->cache->dir);
    add_number_member(out, "format_version", (uint64_t)inventory->usage.format_version);
    add_number_member(out, "entries", totals.entries);
    add_number_member(out, "expired", totals.expired);
    add_number_member(out, "bytes", inventory->usage.bytes);
    add_number_member(out, "max_size", request->cache->max_size);
    add_number_member(out, "disk_bytes", inventory->usage.disk_bytes);
    buf_add_string(out, ",\"endpoints\":[");
    write_endpoints(request, inventory);
    buf_add_string(out, "]}\n");
}

static void write_stats_table(struct request *request, const struct inventory *inventory)
{
    struct buf *out = &request->out;
    struct totals totals = add_up(inventory, 0, inventory->count);
    buf_add_string(out, "Directory  ");
    add_escaped(out, request->cache->dir);
    buf_printf(out, "\nEntries    %" PRIu64 " (%" PRIu64 " expired)\n", totals.entries,
               totals.expired);
    buf_printf(out, "In use     %s of %s\nOn disk    %s\n", size_cell(inventory->usage.bytes).text,
               size_cell(request->cache->max_size).text,
               size_cell(inventory->usage.disk_bytes).text);
    if (inventory->count > 0)
        buf_printf(out, "\n%-*s  %8s  %8s  %8s\n", inventory->name_width, "ENDPOINT", "ENTRIES",
                   "EXPIRED", "SIZE");
    write_endpoints(request, inventory);
}

static void write_list_json(struct request *request, const struct inventory *inventory)
{
    struct buf *out = &request->out;
    buf_add_char(out, '[');
    for (size_t i = 0; i < inventory->count; i++) {
        const struct item *item = &inventory->items[i];
        if (!item->listed)
            continue;
        char key[2 * sizeof item->key + 1];
        sodium_bin2hex(key, sizeof key, item->key.bytes, sizeof item->key);
        open_endpoint_object(out, item->endpoint);
        add_text_member(out, "key", key);
        add_number_member(out, "bytes", item->bytes);
        add_number_member(out, "stored_ms", item->stored_ms);
        add_number_member(out, "age_ms", item->age_ms);
        add_number_member(out, "ttl_ms", item->ttl_ms);
        js_add_member(out, "expired", span_of(item->expired ? "true" : "false"));
        buf_add_char(out, '}');
    }
    buf_add_string(out, "]\n");
}

static void write_list_table(struct request *request, const struct inventory *inventory)
{
    struct buf *out = &request->out;
    buf_printf(out, "%-*s  %-*s  %8s  %6s  %6s\n", inventory->name_width, "ENDPOINT",
               2 * KEY_BYTES_IN_TABLE, "KEY", "SIZE", "AGE", "TTL");
    for (size_t i = 0; i < inventory->count; i++) {
        const struct item *item = &inventory->items[i];
        if (!item->listed)
            continue;
        char key[2 * KEY_BYTES_IN_TABLE + 1];
        sodium_bin2hex(key, sizeof key, item->key.bytes, KEY_BYTES_IN_TABLE);
        add_name_cell(out, inventory, item->endpoint);
        buf_printf(out, "  %s  %8s  %6s  %6s%s\n", key, size_cell(item->bytes).text,
                   duration_cell(item->age_ms).text, duration_cell(item->ttl_ms).text,
                   item->expired ? "  expired" : "");
    }
}

static bool show(struct request *request, void (*write)(struct request *, const struct inventory *))
{
    struct inventory inventory = {0};
    bool done = take_inventory(request, &inventory);
    if (done)
        write(request, &inventory);
    free_inventory(&inventory);
    return done;
}

static bool stats(struct request *request)
{
    return show(request, request->json ? write_stats_json : write_stats_table);
}

static bool list(struct request *request)
{
    return show(request, request->json ? write_list_json : write_list_table);
}

static bool purge(struct request *request)
{
    uint64_t count;
    if (!admin_purge(request->cache->dir, (struct selection){request->glob}, &count,
                     &request->error))
        return false;
    if (request->json)
        buf_printf(&request->out, "{\"purged\":%" PRIu64 "}\n", count);
    else
        buf_printf(&request->out, "Purged %" PRIu64 " %s\n", count,
                   count == 1 ? "entry" : "entries");
    return true;
}

typedef bool action(struct request *request);

/* NULL, with the reason in `error`, if the operands are not an action and at most one glob. */
static action *find_action(const struct arguments *arguments, struct buf *error)
{
    static const struct {
        const char *name;
        action *run;
    } actions[] = {{"stats", stats}, {"list", list}, {"purge", purge}};
    if (arguments->operand_count == 0) {
        buf_add_string(error, "cache needs an action: stats, list or purge");
        return NULL;
    }
    if (arguments->operand_count > 2) {
        buf_add_string(error, "cache takes one glob; quote it, so that the shell leaves it alone");
        return NULL;
    }
    for (size_t i = 0; i < COUNT(actions); i++)
        if (strcmp(arguments->operands[0], actions[i].name) == 0)
            return actions[i].run;
    buf_printf(error, "cache has no action \"%s\" (try stats, list or purge)",
               arguments->operands[0]);
    return NULL;
}

/* Output waits until the store is closed, so that a slow pager holds up no proxy. */
static bool print(struct request *request)
{
    if (fputs(buf_string(&request->out), stdout) != EOF && fflush(stdout) == 0)
        return true;
    buf_printf(&request->error, "cannot write the output: %s", strerror(errno));
    return false;
}

static int run_action(action *run, const struct arguments *arguments, struct request *request)
{
    struct buf mistakes = {0};
    struct settings *settings = settings_load(&arguments->flags, &mistakes);
    fputs(buf_string(&mistakes), stderr);
    buf_free(&mistakes);
    if (settings == NULL)
        return EXIT_USAGE;
    request->cache = &settings->config->cache;
    request->glob = arguments->operand_count > 1 ? arguments->operands[1] : NULL;
    bool done = run(request) && print(request);
    settings_unref(settings);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_cache(const struct arguments *arguments)
{
    struct request request = {.json = arguments->json};
    action *run = find_action(arguments, &request.error);
    int status = run != NULL ? run_action(run, arguments, &request) : EXIT_USAGE;
    if (request.error.n > 0) {
        request.out.n = 0;
        add_escaped(&request.out, buf_string(&request.error));
        fprintf(stderr, "ergo-mcp-proxy: %s\n", buf_string(&request.out));
    }
    buf_free(&request.out);
    buf_free(&request.error);
    return status;
}
