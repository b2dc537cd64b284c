/* Slices of arrays and strings, with Python's rules. Private to this folder. */
#pragma once

#include "query/lexer.h"
#include "query/query_value.h"

struct value slice_array(struct evaluation *e, struct value array,
                         const int64_t slice[SLICE_PARTS]);
struct value slice_string(struct evaluation *e, struct value string,
                          const int64_t slice[SLICE_PARTS]);
