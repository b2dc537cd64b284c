/*
 * A count without a vocabulary. It is driven by tables because ids change class every other byte:
 * code that branches on each run of letters or digits is several times slower on them.
 */
#include "normalize/view/estimate.h"

/* Punctuation: a JOINER often shares a token with the next word; a RULE is repeated, as in ===. */
enum kind { MARK, JOINER, RULE, BACKSLASH, JSON, SMALL, CAPITAL, DIGIT, SPACE, CONTROL };

/* clang-format off */
static const uint8_t kinds[128] = {
    ['a' ... 'z'] = SMALL, ['A' ... 'Z'] = CAPITAL, ['0' ... '9'] = DIGIT,
    [' '] = SPACE, [0 ... 0x1f] = CONTROL, ['\\'] = BACKSLASH,
    ['"'] = JSON, [':'] = JSON, [','] = JSON,
    ['['] = JSON, [']'] = JSON, ['{'] = JSON, ['}'] = JSON,
    ['_'] = JOINER, ['-'] = JOINER, ['.'] = JOINER,
    ['/'] = JOINER, ['\''] = JOINER, ['('] = JOINER,
    ['='] = RULE, ['*'] = RULE, ['#'] = RULE, ['~'] = RULE, ['`'] = RULE,
};

/* Rows of next[]: the state that each kind leads to, in their order. */
#define AFTER_TEXT(small, capital, digit) \
    {MARK_1, JOINER_1, MARK_1, BACKSLASH_1, JSON_1, small, capital, digit, SPACE_1, LINE_END}
#define AFTER_MARK(mark, rule, json, small, capital) \
    {mark, rule, rule, BACKSLASH_MORE, json, small, capital, DIGIT_1, SPACE_1, LINE_END_AFTER_MARK}
#define AFTER_SPACE(space) \
    {SPACED_MARK, SPACED_MARK, SPACED_MARK, BACKSLASH_1, SPACED_MARK, SPACED_SMALL, \
     SPACED_CAPITAL, SPACED_DIGIT, space, LINE_END}
#define AFTER_LINE_END \
    {MARK_1, JOINER_1, MARK_1, BACKSLASH_1, JSON_1, BARE_SMALL, BARE_CAPITAL, DIGIT_1, SPACE_1, \
     LINE_END_MORE}
#define AFTER_SMALL(small) AFTER_TEXT(small, CAMEL_CAPITAL, DIGIT_1)
#define AFTER_CAPITAL(small) AFTER_TEXT(small, FURTHER_CAPITAL, DIGIT_1)
#define AFTER_DIGIT(digit) AFTER_TEXT(ID_SMALL, ID_CAPITAL, digit)
#define AFTER_LONE(json, small) AFTER_MARK(MARK_MORE, RULE_2, json, small, MARKED_CAPITAL)
#define AFTER_JSON(json, small, capital) \
    AFTER_MARK(MARK_AFTER_JSON, MARK_AFTER_JSON, json, small, capital)
#define AFTER_MARKS(rule, small) AFTER_MARK(MARK_MORE, rule, JSON_AFTER_MARK, small, BARE_CAPITAL)
#define NEW_PIECE AFTER_TEXT(BARE_SMALL, BARE_CAPITAL, DIGIT_1)

/* Where envelope.c joins two texts, the state that follows is the one that START gives. */
static const uint8_t next[STATE_COUNT][16] = {
    [START]                            = NEW_PIECE,
    [SPACED_SMALL]                     = AFTER_SMALL(SPACED_2),
    [SPACED_CAPITAL]                   = AFTER_CAPITAL(BARE_2),
    [BARE_SMALL]                       = AFTER_SMALL(BARE_2),
    [BARE_CAPITAL]                     = AFTER_CAPITAL(BARE_2),
    [JOINED_SMALL ... MARKED_SMALL]    = AFTER_SMALL(BARE_2),
    [MARKED_CAPITAL ... CAMEL_CAPITAL] = AFTER_CAPITAL(BARE_2),
    [ID_SMALL]                         = AFTER_SMALL(ID_2),
    [ID_CAPITAL]                       = AFTER_CAPITAL(ID_2),
    [ESCAPE_LETTER]                    = NEW_PIECE,
    [SPACED_2]                         = AFTER_SMALL(SPACED_3),
    [SPACED_3]                         = AFTER_SMALL(SPACED_4),
    [SPACED_4 ... SPACED_MORE]         = AFTER_SMALL(SPACED_MORE),
    [BARE_2]                           = AFTER_SMALL(BARE_3),
    [BARE_3 ... BARE_MORE]             = AFTER_SMALL(BARE_MORE),
    [ID_2 ... ID_MORE]                 = AFTER_SMALL(ID_MORE),
    [FURTHER_CAPITAL]                  = AFTER_CAPITAL(SMALL_AFTER_CAPITALS),
    [SMALL_AFTER_CAPITALS]             = AFTER_SMALL(BARE_3),
    [SPACED_DIGIT ... DIGIT_1]         = AFTER_DIGIT(DIGIT_2),
    [DIGIT_2]                          = AFTER_DIGIT(DIGIT_3),
    [DIGIT_3]                          = AFTER_DIGIT(DIGIT_1),
    [SPACED_MARK]                      = AFTER_MARKS(RULE_2, BARE_SMALL),
    [JSON_1]                           = AFTER_JSON(JSON_2, MARKED_SMALL, MARKED_CAPITAL),
    [JOINER_1]                         = AFTER_LONE(JSON_2, JOINED_SMALL),
    [MARK_1]                           = AFTER_LONE(JSON_AFTER_MARK, MARKED_SMALL),
    [BACKSLASH_1]                      = AFTER_MARKS(RULE_2, ESCAPE_LETTER),
    [JSON_2]                           = AFTER_JSON(JSON_3, BARE_SMALL, BARE_CAPITAL),
    [JSON_3 ... JSON_MORE]             = AFTER_JSON(JSON_MORE, BARE_SMALL, BARE_CAPITAL),
    [JSON_AFTER_MARK]                  = AFTER_JSON(JSON_2, BARE_SMALL, BARE_CAPITAL),
    [MARK_AFTER_JSON ... MARK_MORE]    = AFTER_MARKS(RULE_2, BARE_SMALL),
    [RULE_2 ... RULE_MORE]             = AFTER_MARKS(RULE_MORE, BARE_SMALL),
    [BACKSLASH_MORE]                   = AFTER_MARKS(RULE_2, ESCAPE_LETTER),
    [SPACE_1]                          = AFTER_SPACE(SPACE_2),
    [SPACE_2 ... SPACE_MORE]           = AFTER_SPACE(SPACE_MORE),
    [LINE_END ... LINE_END_MORE]       = AFTER_LINE_END,
    [ACCENTED]                         = AFTER_SMALL(JOINED_SMALL),
    [CYRILLIC ... STRAY_BYTE]          = NEW_PIECE,
};
/* clang-format on */

/*
 * How likely a token is to end between two letters, from 0 to 9, by the low five bits of each. It
 * tells words from ids. Other pairs read something too, which their states never use.
 */
static const char pair_rarity[32][32] = {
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

uint64_t estimate_weight(enum family family, struct span text)
{
    uint64_t weight = 0;
    size_t state = START;
    for (const char *p = text.p, *end = p + text.n; p < end;) {
        const char *after_last = pair_rarity[0];
        for (size_t c; p < end && (c = (unsigned char)*p) < 0x80; p++) {
            state = next[state][kinds[c]];
            const struct state_weights *w = &state_weights[state];
            weight += w->base[family] + w->per_rarity[family] * (after_last[c % 32] & 0xfU);
            after_last = pair_rarity[c % 32];
        }
        if (p < end) {
            const char *at = p; /* so that `p` can stay in a register */
            state = script_state((enum state)state, &at, end);
            weight += state_weights[state].base[family];
            p = at;
        }
    }
    return weight;
}
