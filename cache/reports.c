#include "cache/reports.h"

static bool is_new(struct reports *reports, int cause)
{
    for (size_t at = 0; at < reports->reported.n; at += sizeof cause)
        if (memcmp(reports->reported.p + at, &cause, sizeof cause) == 0)
            return false;
    buf_add_bytes(&reports->reported, &cause, sizeof cause);
    return true;
}

void reports_add(struct reports *reports, int cause, const char *format, ...)
{
    pthread_mutex_lock(&reports->mutex);
    if (cause == CAUSE_EVENT || is_new(reports, cause)) {
        va_list args;
        va_start(args, format);
        buf_vprintf(&reports->pending, format, args);
        va_end(args);
        buf_add_char(&reports->pending, '\0');
    }
    pthread_mutex_unlock(&reports->mutex);
}

void reports_deliver(struct reports *reports, void (*report)(void *context, const char *problem),
                     void *context)
{
    pthread_mutex_lock(&reports->mutex);
    struct buf texts = reports->pending;
    reports->pending = (struct buf){0};
    pthread_mutex_unlock(&reports->mutex);
    for (size_t at = 0; at < texts.n; at += strlen(texts.p + at) + 1)
        report(context, texts.p + at);
    buf_free(&texts);
}

void reports_free(struct reports *reports)
{
    buf_free(&reports->reported);
    buf_free(&reports->pending);
}
