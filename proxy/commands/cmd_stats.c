/* `stats`: what the proxy has saved, or cost, for each server that has used a store. */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "proxy/commands/commands.h"
#include "proxy/core/stats_file.h"

#define ROW "%8s %8s %8s %11s %14s %12s %7s  %-10s  "

struct cell {
    char text[32];
};

PRINTF(1) static struct cell cell(const char *format, ...)
{
    struct cell cell;
    va_list args;
    va_start(args, format);
    vsnprintf(cell.text, sizeof cell.text, format, args);
    va_end(args);
    return cell;
}

static struct cell count_cell(const struct server_stats *server, enum figure figure)
{
    return cell("%" PRId64, server->figures[figure]);
}

static struct cell time_cell(int64_t ms)
{
    double seconds = (double)ms / 1000;
    return llabs(ms) < 1000      ? cell("%" PRId64 "ms", ms)
           : llabs(ms) < 600000  ? cell("%.1fs", seconds)
           : llabs(ms) < 7200000 ? cell("%.0fm", seconds / 60)
                                 : cell("%.1fh", seconds / 3600);
}

static void print_row(const struct server_stats *s, struct span label)
{
    double server = (double)s->figures[FIGURE_SERVER_TOKENS];
    double sent = (double)s->figures[FIGURE_SENT_TOKENS];
    struct cell since = {"-"};
    struct tm day;
    if (localtime_r(&(time_t){s->first_s}, &day) != NULL)
        strftime(since.text, sizeof since.text, "%F", &day);
    struct buf escaped = {0};
    log_escape(&escaped, label);
    printf(ROW "%s\n", count_cell(s, FIGURE_CALLS).text, count_cell(s, FIGURE_HITS).text,
           count_cell(s, FIGURE_PAGES).text, time_cell(s->figures[FIGURE_SAVED_MS]).text,
           count_cell(s, FIGURE_SERVER_TOKENS).text, count_cell(s, FIGURE_SENT_TOKENS).text,
           server > 0 ? cell("%+.1f%%", 100 * (sent - server) / server).text : "-", since.text,
           buf_string(&escaped));
    buf_free(&escaped);
}

/* Servers that differ only in their arguments are told apart by the start of their id. */
static void write_label(struct buf *out, const struct stats_file *file,
                        const struct server_stats *server)
{
    size_t alike = 0;
    for (const struct server_stats *s = file->servers; s < file->servers + file->count; s++)
        alike += strcmp(s->name, server->name) == 0 && strcmp(s->source, server->source) == 0;
    if (server->name[0] != '\0')
        buf_printf(out, "%s (%s)", server->name, server->source);
    else
        buf_add_string(out, server->source);
    if (alike > 1)
        buf_printf(out, " #%.6s", server->id);
}

static void print_table(const struct stats_file *file)
{
    struct server_stats total = {.first_s = INT64_MAX};
    struct buf label = {0};
    printf(ROW "SERVER\n", "CALLS", "HITS", "PAGES", "TIME SAVED", "SERVER TOKENS", "SENT TOKENS",
           "CHANGE", "SINCE");
    for (const struct server_stats *s = file->servers; s < file->servers + file->count; s++) {
        label.n = 0;
        write_label(&label, file, s);
        print_row(s, buf_span(&label));
        total.first_s = s->first_s < total.first_s ? s->first_s : total.first_s;
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            total.figures[i] += s->figures[i];
    }
    if (file->count > 1)
        print_row(&total, SPAN("all"));
    buf_free(&label);
}

int command_stats(const struct arguments *arguments)
{
    const char *dir = arguments->settings->config->cache.dir;
    struct stats_file *file = xmalloc(sizeof *file);
    struct buf json = {0};
    int error = stats_file_read(file, dir);
    bool is_read = error == 0 || error == ENOENT;
    if (!is_read) {
        warnx("cannot read the figures in %s: %s", dir,
              error == EBADMSG ? "their file is damaged, and the next call starts it anew"
                               : strerror(error));
    } else if (arguments->json) {
        stats_file_write(&json, file);
        fputs(buf_string(&json), stdout);
    } else if (file->count == 0) {
        printf("No calls have been counted in %s.\n", dir);
    } else {
        print_table(file);
        printf("\nCounted in %s. SENT TOKENS include pages, queries and notes.\n", dir);
    }
    buf_free(&json);
    free(file);
    return is_read ? EXIT_SUCCESS : EXIT_FAILURE;
}
