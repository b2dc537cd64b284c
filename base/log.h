/* The log: one line an event on standard error, with control characters escaped. */
#pragma once

#include "base/buf.h"

enum log_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG };

void log_set_level(enum log_level level);

/* A line is cut at 2 KB. Safe on any thread. */
PRINTF(2) void log_at(enum log_level level, const char *format, ...);

#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)

/* An entry of the access log, which log_level does not silence. */
PRINTF(1) void log_access(const char *format, ...);

/* Logs each line of `lines` as an event of its own. */
void log_lines(enum log_level level, struct span lines);

/* Writes `text` with control characters and invalid UTF-8 as \xHH. */
void log_escape(struct buf *out, struct span text);
