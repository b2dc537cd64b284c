/*
 * A count without a vocabulary. It is driven by tables because ids change class every other byte:
 * code that branches on each run of letters or digits is several times slower on them.
 */
#include "normalize/view/states.h"
#include "normalize/view/weight.h"

enum kind { MARK, JOINER, BACKSLASH, AGAIN, JSON, SMALL, CAPITAL, DIGIT, SPACE, CONTROL };

/* clang-format off */
static const uint8_t kinds[128] = {
    ['a' ... 'z'] = SMALL, ['A' ... 'Z'] = CAPITAL, ['0' ... '9'] = DIGIT,
    [' '] = SPACE, [0 ... 0x1f] = CONTROL, ['\\'] = BACKSLASH,
    ['"'] = JSON, [':'] = JSON, [','] = JSON, ['['] = JSON, [']'] = JSON, ['{'] = JSON, ['}'] = JSON,
    ['_'] = JOINER, ['-'] = JOINER, ['.'] = JOINER, ['/'] = JOINER, ['\''] = JOINER, ['('] = JOINER,
};

/* Rows of next[]: the state after each kind, in order. AGAIN is a mark that repeats the last. */
#define AFTER_TEXT(small, capital, digit) \
    {MARK_1, JOINER_1, BACKSLASH_1, MARK_1, JSON_1, small, capital, digit, SPACE_1, LINE_END}
#define AFTER_MARK(mark, json, small, capital) \
    {mark, mark, BACKSLASH_MORE, MARK_AGAIN, json, small, capital, DIGIT_1, SPACE_1, \
     LINE_END_AFTER_MARK}
#define AFTER_SPACE(space) \
    {SPACED_MARK, SPACED_MARK, BACKSLASH_1, SPACED_MARK, SPACED_MARK, SPACED_SMALL, \
     SPACED_CAPITAL, SPACED_DIGIT, space, LINE_END}
#define AFTER_LINE_END \
    {MARK_1, JOINER_1, BACKSLASH_1, MARK_1, JSON_1, BARE_SMALL, BARE_CAPITAL, DIGIT_1, SPACE_1, \
     LINE_END_MORE}
#define AFTER_BACKSLASH \
    {MARK_MORE, MARK_MORE, BACKSLASH_MORE, BACKSLASH_MORE, JSON_AFTER_MARK, ESCAPE_LETTER, \
     BARE_CAPITAL, DIGIT_1, SPACE_1, LINE_END_AFTER_MARK}
#define AFTER_SMALL(small) AFTER_TEXT(small, CAMEL_CAPITAL, DIGIT_1)
#define AFTER_CAPITAL(small) AFTER_TEXT(small, FURTHER_CAPITAL, DIGIT_1)
#define AFTER_DIGIT(digit) AFTER_TEXT(ID_SMALL, ID_CAPITAL, digit)
#define AFTER_JSON(json) AFTER_MARK(MARK_AFTER_JSON, json, BARE_SMALL, BARE_CAPITAL)
#define AFTER_MARKS AFTER_MARK(MARK_MORE, JSON_AFTER_MARK, BARE_SMALL, BARE_CAPITAL)
#define AFRESH AFTER_TEXT(BARE_SMALL, BARE_CAPITAL, DIGIT_1)

/* Where two pieces meet, the state that follows is the one that START gives: weights add up. */
static const uint8_t next[STATE_COUNT][16] = {
    [START]                       = AFRESH,
    [SPACED_SMALL]                = AFTER_SMALL(SPACED_2),
    [SPACED_CAPITAL]              = AFTER_CAPITAL(BARE_2),
    [BARE_SMALL]                  = AFTER_SMALL(BARE_2),
    [BARE_CAPITAL]                = AFTER_CAPITAL(BARE_2),
    [JOINED_SMALL]                = AFTER_SMALL(BARE_2),
    [MARKED_SMALL]                = AFTER_SMALL(BARE_2),
    [MARKED_CAPITAL]              = AFTER_CAPITAL(BARE_2),
    [CAMEL_CAPITAL]               = AFTER_CAPITAL(BARE_2),
    [ID_SMALL]                    = AFTER_SMALL(ID_2),
    [ID_CAPITAL]                  = AFTER_CAPITAL(ID_2),
    [ESCAPE_LETTER]               = AFRESH,
    [SPACED_2]                    = AFTER_SMALL(SPACED_3),
    [SPACED_3]                    = AFTER_SMALL(SPACED_4),
    [SPACED_4 ... SPACED_MORE]    = AFTER_SMALL(SPACED_MORE),
    [BARE_2]                      = AFTER_SMALL(BARE_3),
    [BARE_3 ... BARE_MORE]        = AFTER_SMALL(BARE_MORE),
    [ID_2 ... ID_MORE]            = AFTER_SMALL(ID_MORE),
    [FURTHER_CAPITAL]             = AFTER_CAPITAL(SMALL_AFTER_CAPITALS),
    [SMALL_AFTER_CAPITALS]        = AFTER_SMALL(BARE_3),
    [SPACED_DIGIT ... DIGIT_1]    = AFTER_DIGIT(DIGIT_2),
    [DIGIT_2]                     = AFTER_DIGIT(DIGIT_3),
    [DIGIT_3]                     = AFTER_DIGIT(DIGIT_1),
    [SPACED_MARK]                 = AFTER_MARK(MARK_MORE, JSON_2, BARE_SMALL, BARE_CAPITAL),
    [JSON_1]                      = AFTER_MARK(MARK_AFTER_JSON, JSON_2, MARKED_SMALL, MARKED_CAPITAL),
    [JOINER_1]                    = AFTER_MARK(MARK_MORE, JSON_2, JOINED_SMALL, MARKED_CAPITAL),
    [MARK_1]                      = AFTER_MARK(MARK_MORE, JSON_AFTER_MARK, MARKED_SMALL, MARKED_CAPITAL),
    [BACKSLASH_1]                 = AFTER_BACKSLASH,
    [JSON_2]                      = AFTER_JSON(JSON_3),
    [JSON_3 ... JSON_MORE]        = AFTER_JSON(JSON_MORE),
    [JSON_AFTER_MARK]             = AFTER_JSON(JSON_2),
    [MARK_AFTER_JSON ... MARK_AGAIN] = AFTER_MARKS,
    [BACKSLASH_MORE]              = AFTER_BACKSLASH,
    [SPACE_1]                     = AFTER_SPACE(SPACE_2),
    [SPACE_2 ... SPACE_MORE]      = AFTER_SPACE(SPACE_MORE),
    [LINE_END ... LINE_END_MORE]  = AFTER_LINE_END,
    [ACCENTED]                    = AFTER_SMALL(JOINED_SMALL),
    [CYRILLIC ... STRAY_BYTE]     = AFRESH,
};
/* clang-format on */

/*
 * How likely a token is to end between two letters, from 0 to 9, by the low five bits of each. It
 * tells words from ids. Other pairs read something too, which their states weigh with 0.
 */
static const char oddness[32][32] = {
    "",
    " 50004001010000304000100001", /* a */
    " 11440634215047079114196709", /* b */
    " 15120590190052017020169405", /* c */
    " 12500524172325159113125725", /* d */
    " 12101104241000310000301014", /* e */
    " 16441039196043055020177312", /* f */
    " 22490720149151189003144738", /* g */
    " 17920888189361148230165624", /* h */
    " 10000002600000002000704020", /* i */
    " 29880899399664168508199879", /* j */
    " 35741624264451499612546919", /* k */
    " 11800277132065029411125909", /* l */
    " 11940925296102117514176518", /* m */
    " 25100301141352139700129816", /* n */
    " 10001000140000006000000015", /* o */
    " 15210520297015009000124127", /* p */
    " 68497998599389685334099669", /* q */
    " 18100305191111027100204808", /* r */
    " 29140481172214015300141815", /* s */
    " 17230380196228139001291405", /* t */
    " 10000012062000509000635024", /* u */
    " 09660926198879269437378846", /* v */
    " 15950650167391139015391539", /* w */
    " 17253696299916719860599649", /* x */
    " 64742989299221009201697984", /* y */
    " 21320963298744399995364733", /* z */
};

static const enum family families[] = {
    [MODEL_CLAUDE] = CLAUDE, [MODEL_GPT_35] = CL100K,   [MODEL_GPT_4] = CL100K,
    [MODEL_GPT_4O] = O200K,  [MODEL_MISTRAL] = MISTRAL, [MODEL_LLAMA] = LLAMA,
    [MODEL_GEMINI] = GEMINI,
};

uint64_t estimate_weight(enum model model, struct span text)
{
    enum family family = families[model];
    uint64_t weight = 0;
    size_t state = START, last = 0;
    for (const char *p = text.p, *end = p + text.n; p < end;) {
        size_t c = (unsigned char)*p;
        if (c < 0x80) {
            size_t kind = kinds[c];
            state = next[state][(c == last) & (kind < AGAIN) ? AGAIN : kind];
            p++;
        } else {
            const char *after = p; /* so that p itself can stay in a register */
            state = script_state((enum state)state, &after, end);
            p = after;
        }
        const struct state_weights *weights = &state_weights[state];
        unsigned odd = (unsigned char)oddness[last % 32][c % 32] % 16;
        weight += weights->base[family] + weights->per_oddness[family] * odd;
        last = c;
    }
    return weight;
}
