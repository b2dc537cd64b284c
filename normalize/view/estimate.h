/*
 * Estimates tokens without a vocabulary: a state machine gives each character a state, from its
 * class and the state before it, and the weights of the states are summed. Private to this folder.
 */
#pragma once

#include <stdint.h>

#include "base/span.h"

enum family { CLAUDE, CL100K, O200K, LLAMA, MISTRAL, GEMINI, FAMILY_COUNT };

/* In thousandths of a token. */
uint64_t estimate_weight(enum family family, struct span text);
