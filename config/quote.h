/* Writes text so that the configuration file gives it back as it is. None of it may hold a control
 * character, for which the file has no escape. */
#pragma once

#include "base/buf.h"

/* One word of a command, or one name of a list or a section. */
void quote_word(struct buf *out, const char *word);

/* A whole value, such as a path or a URL. */
void quote_value(struct buf *out, const char *value);
