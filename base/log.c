#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "base/utf8.h"

enum { LINE_MAX_BYTES = 2048 };

static const struct {
    const char *name;
    int priority;
} levels[] = {
    [LEVEL_ERROR] = {"error", LOG_ERR},
    [LEVEL_WARNING] = {"warning", LOG_WARNING},
    [LEVEL_INFO] = {"info", LOG_INFO},
    [LEVEL_DEBUG] = {"debug", LOG_DEBUG},
};

static _Atomic enum log_level threshold = LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

/* The variable is inherited, so it counts only if it names our standard error (systemd.exec). */
static bool goes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (stream == NULL || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

void log_escape(struct buf *out, struct span text)
{
    while (text.n > 0) {
        const unsigned char *c = (const unsigned char *)text.p;
        size_t n = utf8_length(text.p, text.p + text.n);
        bool is_c1 = n == 2 && c[0] == 0xc2 && c[1] < 0xa0;
        if (n == 0 || c[0] < ' ' || c[0] == 0x7f || is_c1) {
            buf_printf(out, "\\x%02x", c[0]);
            n = 1;
        } else {
            buf_add_bytes(out, text.p, n);
        }
        text = span_after(text, n);
    }
}

__attribute__((format(printf, 2, 0))) static void write_line(enum log_level level,
                                                             const char *format, va_list args)
{
    char text[LINE_MAX_BYTES];
    int length = vsnprintf(text, sizeof text, format, args);

    struct buf line = {0};
    if (goes_to_journal())
        buf_printf(&line, "<%d>", levels[level].priority);
    else
        buf_printf(&line, "%s: ", levels[level].name);
    log_escape(&line, span_of(text));
    buf_add_string(&line, length >= LINE_MAX_BYTES ? "...\n" : "\n");
    fwrite(line.p, 1, line.n, stderr);
    buf_free(&line);
}

void log_at(enum log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    va_list args;
    va_start(args, format);
    write_line(level, format, args);
    va_end(args);
}

void log_access(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line(LEVEL_INFO, format, args);
    va_end(args);
}

void log_lines(enum log_level level, struct span lines)
{
    while (lines.n > 0) {
        struct span line = span_cut(&lines, '\n');
        log_at(level, "%.*s", SPAN_ARG(line));
    }
}
