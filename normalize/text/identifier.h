/* Tells the words of a caption, which may become snake_case, from names whose spelling matters. */
#pragma once

#include "base/span.h"

/* Whether a key or column holds a path, flag, variable or the like that member_name() would alter.
 */
bool key_has_identifier(struct span key);

/* Whether the key is one word in lower case, as in YAML and other configuration files. */
bool key_is_config_style(struct span key);

/* Whether the key is one word such as MemTotal, which may be a field or a brand's name. */
bool key_is_pascal_case(struct span key);
