/*
 * Estimates tokens without a vocabulary: a state machine gives each character a state, from its
 * class and the state before it, and the weights of the states are summed. Private to this folder.
 */
#pragma once

#include <stdint.h>

#include "base/span.h"

enum state {
    START,

    /* The first letter of a word, by what leads it: a space, punctuation, another word, a digit. */
    SPACED_SMALL,
    SPACED_CAPITAL,
    BARE_SMALL,
    BARE_CAPITAL,
    JOINED_SMALL,
    MARKED_SMALL,
    MARKED_CAPITAL,
    CAMEL_CAPITAL,
    ID_SMALL,
    ID_CAPITAL,
    ESCAPE_LETTER,

    /* Its other letters. Only these weigh more when a pair of letters is rare. */
    SPACED_2,
    SPACED_3,
    SPACED_4,
    SPACED_MORE,
    BARE_2,
    BARE_3,
    BARE_MORE,
    ID_2,
    ID_MORE,
    FURTHER_CAPITAL,
    SMALL_AFTER_CAPITALS,

    /* Digits go in threes. */
    SPACED_DIGIT,
    DIGIT_1,
    DIGIT_2,
    DIGIT_3,

    /* The first character of a run of punctuation, and the later ones. */
    SPACED_MARK,
    JSON_1,
    JOINER_1,
    MARK_1,
    BACKSLASH_1,
    JSON_2,
    JSON_3,
    JSON_MORE,
    JSON_AFTER_MARK,
    MARK_AFTER_JSON,
    MARK_MORE,
    RULE_2,
    RULE_MORE,
    BACKSLASH_MORE,

    SPACE_1,
    SPACE_2,
    SPACE_MORE,
    LINE_END,
    LINE_END_AFTER_MARK,
    LINE_END_MORE,

    /* Characters outside ASCII. */
    ACCENTED,
    CYRILLIC,
    OTHER_TWO_BYTES,
    HINDI_OR_THAI,
    OTHER_SCRIPT,
    WIDE_MARK,
    SYMBOL,
    EMOJI,
    HIRAGANA,
    KATAKANA,
    COMMON_HANGUL,
    OTHER_HANGUL,
    COMMON_HAN,
    OTHER_HAN_1,
    OTHER_HAN_2,
    OTHER_HAN_MORE,
    RARE,
    STRAY_BYTE,

    STATE_COUNT
};

enum family { CLAUDE, CL100K, O200K, LLAMA, MISTRAL, GEMINI, FAMILY_COUNT };

/* In thousandths of a token. */
struct state_weights {
    uint16_t base[FAMILY_COUNT];
    uint16_t per_rarity[FAMILY_COUNT];
};

uint64_t estimate_weight(enum family family, struct span text);

/* weights.c */
extern const struct state_weights state_weights[STATE_COUNT];

/* script.c: the state of the character outside ASCII at *at. Moves past it. */
enum state script_state(enum state before, const char **at, const char *end);
