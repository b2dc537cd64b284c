#include "proxy/core/stats_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "cache/directory.h"
#include "config/file.h"
#include "json/json.h"

#define FILE_NAME "stats.json"

enum { FILE_MAX = 1 << 20 };

static const char *const figure_names[FIGURE_COUNT] = {
    "calls", "hits", "pages_and_queries", "saved_ms", "server_tokens", "sent_tokens"};

static void read_text(char *out, size_t size, struct span server, const char *name)
{
    struct buf scratch = {0};
    struct span text = js_text(js_get(server, name), &scratch);
    snprintf(out, size, "%.*s", SPAN_ARG(text));
    buf_free(&scratch);
}

/* A number that no proxy could have counted reads as 0, so that no sum overflows. */
static int64_t read_number(struct span server, const char *name)
{
    const int64_t limit = INT64_MAX / 2 / STATS_SERVERS_MAX;
    int64_t number;
    return js_to_int(js_get(server, name), &number) && number > -limit && number < limit ? number
                                                                                         : 0;
}

int stats_file_read(struct stats_file *file, const char *dir)
{
    char *path = xformat("%s/" FILE_NAME, dir);
    struct buf text = {0};
    int error = file_read(&text, path, FILE_MAX);
    struct span list = error == 0 ? js_parse(buf_span(&text), JS_STRICT, NULL).value : SPAN_NONE;
    if (error == EFBIG || (error == 0 && js_type(list) != JS_ARRAY))
        error = EBADMSG;
    file->count = 0;
    for (struct js_walk w = js_elements(list); file->count < STATS_SERVERS_MAX && js_next(&w);) {
        struct server_stats *server = &file->servers[file->count++];
        read_text(server->id, sizeof server->id, w.value, "id");
        read_text(server->name, sizeof server->name, w.value, "name");
        read_text(server->source, sizeof server->source, w.value, "source");
        server->first_s = read_number(w.value, "first_used");
        server->last_s = read_number(w.value, "last_used");
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            server->figures[i] = read_number(w.value, figure_names[i]);
    }
    buf_free(&text);
    free(path);
    return error;
}

void stats_file_write(struct buf *out, const struct stats_file *file)
{
    buf_add_char(out, '[');
    for (const struct server_stats *s = file->servers; s < file->servers + file->count; s++) {
        js_comma(out);
        buf_add_string(out, "{\"id\":");
        js_quote(out, span_of(s->id));
        buf_add_string(out, ",\"name\":");
        js_quote(out, span_of(s->name));
        buf_add_string(out, ",\"source\":");
        js_quote(out, span_of(s->source));
        buf_printf(out, ",\"first_used\":%" PRId64 ",\"last_used\":%" PRId64, s->first_s,
                   s->last_s);
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            buf_printf(out, ",\"%s\":%" PRId64, figure_names[i], s->figures[i]);
        buf_add_char(out, '}');
    }
    buf_add_string(out, "]\n");
}

/* One command may start different servers, by its environment. */
static bool is_same_server(const struct server_stats *a, const struct server_stats *b)
{
    return strcmp(a->id, b->id) == 0 &&
           (a->name[0] == '\0' || b->name[0] == '\0' || strcmp(a->name, b->name) == 0);
}

static void add_up(struct stats_file *file, const struct server_stats *more)
{
    struct server_stats sum = *more;
    sum.first_s = sum.last_s = time(NULL);
    size_t at = 0;
    while (at < file->count && !is_same_server(&file->servers[at], more))
        at++;
    if (at < file->count) {
        const struct server_stats *old = &file->servers[at];
        sum.first_s = old->first_s;
        if (sum.name[0] == '\0')
            memcpy(sum.name, old->name, sizeof sum.name);
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            sum.figures[i] += old->figures[i];
    } else if (file->count < STATS_SERVERS_MAX) {
        file->count++;
    } else {
        at--;
    }
    memmove(file->servers + 1, file->servers, at * sizeof sum);
    file->servers[0] = sum;
}

bool stats_file_add(const char *dir, const struct server_stats *more)
{
    int fd, version;
    if (directory_lock(dir, &fd) != 0)
        return false;
    struct stats_file *file = xmalloc(sizeof *file);
    struct buf text = {0};

    /* A directory that holds no store of ours, or a newer one, is not ours to write to. */
    int error = directory_check_format(fd, &version) == 0 ? stats_file_read(file, dir) : EPERM;
    if (error == 0 || error == ENOENT || error == EBADMSG) {
        add_up(file, more);
        stats_file_write(&text, file);
        error = directory_write_file(fd, FILE_NAME, text.p, text.n);
    }
    buf_free(&text);
    free(file);
    close(fd);
    return error == 0;
}
