/*
 * Estimates tokens without a vocabulary: a state machine gives each character a state, from its
 * class and the state before it, and the weights of the states are summed.
 *
 * It is driven by tables because ids change class every other byte: code that branches on each run
 * of letters or digits is several times slower on them.
 */
#include <uchar.h>

#include "base/utf8.h"
#include "normalize/view/tokens.h"

enum family { CLAUDE, CL100K, O200K, LLAMA, MISTRAL, GEMINI, FAMILY_COUNT };

static const enum family families[] = {
    [MODEL_CLAUDE] = CLAUDE, [MODEL_GPT_35] = CL100K,   [MODEL_GPT_4] = CL100K,
    [MODEL_GPT_4O] = O200K,  [MODEL_MISTRAL] = MISTRAL, [MODEL_LLAMA] = LLAMA,
    [MODEL_GEMINI] = GEMINI,
};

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

/* In thousandths of a token. */
struct state_weights {
    uint16_t base[FAMILY_COUNT];
    uint16_t per_rarity[FAMILY_COUNT];
};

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

/*
 * What each state weighs, for the families in their order. The figures are a least-squares fit of
 * relative error against each tokenizer. Claude's tokenizer is not
 * public, so its column is that of cl100k_base plus 5%.
 */
/* clang-format off */
static const struct state_weights state_weights[STATE_COUNT] = {
    [SPACED_SMALL]         = {{ 872,  830,  830,  830,  830,  830}},
    [SPACED_CAPITAL]       = {{ 872,  830,  830,  830,  830,  830}},
    [BARE_SMALL]           = {{ 945,  900,  900,  900,  900,  900}},
    [BARE_CAPITAL]         = {{1155, 1100,  980, 1100, 1100,  950}},
    [JOINED_SMALL]         = {{  21,   20,   13,    0,  584,  728}},
    [MARKED_SMALL]         = {{ 658,  627,  520,  585,  868, 1100}},
    [MARKED_CAPITAL]       = {{1155, 1100, 1100, 1034, 1100,  852}},
    [CAMEL_CAPITAL]        = {{ 972,  926,  824,  872,  654,  748}},
    [ID_SMALL]             = {{ 998,  950,  950,  950,  950,  969}},
    [ID_CAPITAL]           = {{1051, 1001,  966,  971,  950, 1024}},
    [ESCAPE_LETTER]        = {{ 502,  478,  367,  563,  964,  880}},
    [SPACED_2]             = {{   0,    0,    0,    0,    0,    0}, { 76,  72,   0,  40, 182,   6}},
    [SPACED_3]             = {{   0,    0,    0,    0,    0,    0}, { 42,  40,  40,  40,  40,  40}},
    [SPACED_4]             = {{   0,    0,    0,    0,    0,    0}, { 42,  40,  40,  40,  40,  40}},
    [SPACED_MORE]          = {{  21,   20,   20,   20,   20,   20}, {130, 124, 126, 135, 173, 132}},
    [BARE_2]               = {{   0,    0,    0,    0,    0,    0}, { 86,  82,  98,  91, 262, 160}},
    [BARE_3]               = {{   0,    0,    0,    0,    0,    0}, {155, 148, 149, 157, 155,  90}},
    [BARE_MORE]            = {{  21,   20,   20,   20,   20,   20}, { 87,  83, 107,  88, 201,  55}},
    [ID_2]                 = {{   0,    0,    0,    0,  234,   48}, { 84,  80,  66,  81, 138,  28}},
    [ID_MORE]              = {{  53,   50,   50,   50,   50,   50}, {225, 214, 228, 205,  81, 198}},
    [FURTHER_CAPITAL]      = {{  55,   52,  117,  104,  167,   75}, { 42,  40,  40,  40,  81,  40}},
    [SMALL_AFTER_CAPITALS] = {{1155, 1100,  916, 1100,  706, 1026}, {202, 192, 109, 181, 275,  57}},
    [SPACED_DIGIT]         = {{1995, 1900, 1900, 1900, 1900, 1838}},
    [DIGIT_1]              = {{1050, 1000, 1000, 1000, 1000, 1000}},
    [DIGIT_2]              = {{   0,    0,    0,    0, 1000, 1000}},
    [DIGIT_3]              = {{   0,    0,    0,    0, 1000, 1000}},
    [SPACED_MARK]          = {{1155, 1100, 1100, 1100, 1100, 1100}},
    [JSON_1]               = {{ 977,  930,  930,  930,  930,  930}},
    [JOINER_1]             = {{ 977,  930,  973,  930, 1100,  948}},
    [MARK_1]               = {{ 977,  930,  930,  930,  930,  930}},
    [BACKSLASH_1]          = {{ 667,  635,  948,  708, 1034, 1100}},
    [JSON_2]               = {{   0,    0,    0,    0,    0,    0}},
    [JSON_3]               = {{   0,    0,    0,    0,  185,   50}},
    [JSON_MORE]            = {{ 315,  300,  300,  300,  498,  487}},
    [JSON_AFTER_MARK]      = {{ 578,  550,  348,  415,  318,  109}},
    [MARK_AFTER_JSON]      = {{1117, 1064, 1100, 1015, 1100, 1057}},
    [MARK_MORE]            = {{ 461,  439,  493,  443,  540,  387}},
    [RULE_2]               = {{   3,    3,    9,    0,  177,    0}},
    [RULE_MORE]            = {{  42,   40,   40,   40,   47,   47}},
    [BACKSLASH_MORE]       = {{ 210,  200,  200,  200,  200,  200}},
    [SPACE_1]              = {{ 105,  100,  100,  100,  100,  100}},
    [SPACE_2]              = {{ 467,  445,  353,  276,  253,  298}},
    [SPACE_MORE]           = {{  21,   20,   20,   20,   70,   70}},
    [LINE_END]             = {{ 840,  800,  997,  928, 1046, 1100}},
    [LINE_END_AFTER_MARK]  = {{  16,   15,  107,  188, 1100, 1100}},
    [LINE_END_MORE]        = {{  63,   60,   60,   60,  667,   60}},
    [ACCENTED]             = {{1643, 1565,  602,  576, 1751,    0}},
    [CYRILLIC]             = {{ 497,  473,  258,  294,  422,  254}},
    [OTHER_TWO_BYTES]      = {{1011,  963,  382,  431, 1091,  413}},
    [HINDI_OR_THAI]        = {{1096, 1044,  391,  536, 1093,  405}},
    [OTHER_SCRIPT]         = {{1873, 1784,  408, 1778, 1366,  620}},
    [WIDE_MARK]            = {{ 741,  706,  646,  648, 1078,  901}},
    [SYMBOL]               = {{1492, 1421, 1674, 1549, 1722, 1634}},
    [EMOJI]                = {{2786, 2653, 1763, 2593, 3275, 1269}},
    [HIRAGANA]             = {{ 878,  836,  761,  623, 1114,  390}},
    [KATAKANA]             = {{ 814,  775,  454,  481,  903,  350}},
    [COMMON_HANGUL]        = {{ 704,  670,  389,  487,  972,  580}},
    [OTHER_HANGUL]         = {{2405, 2290, 1318, 1225, 2312, 1229}},
    [COMMON_HAN]           = {{ 869,  828,  609,  648,  977,  527}},
    [OTHER_HAN_1]          = {{2792, 2659, 1300, 1400, 1497,  794}},
    [OTHER_HAN_2]          = {{2192, 2088, 1488, 1150, 1150, 1150}},
    [OTHER_HAN_MORE]       = {{2559, 2437, 2018, 1985, 3044, 1851}},
    [RARE]                 = {{3360, 3200, 3200, 3200, 3200, 3200}},
    [STRAY_BYTE]           = {{1050, 1000, 1000, 1000, 1000, 1000}},
};
/* clang-format on */

/* Characters outside ASCII */

/* The kana, Han and Hangul that are one token in cl100k_base, in order. The others are less common,
 * and take more in every encoding. */
static const char16_t common[] =
    u"あいうえおかがきくけこごさざしじすせそただちっつてでとどなにのはばまみめもやよらりるれろ"
    u"わをんアィイウェエオカキクグコサシジスズセタダチッテデトドナニバパビピフブプペポマムメャ"
    u"ュョラリルレロン・ー一万三上下不与专业东两个中串为主么义之也书了事二于五些交产享京人亿今"
    u"介从他付代以们件价任份企优会传但位体何余作你使例供価保信修倍值停像元先入全公共关其具内円"
    u"册再写出击分列则初利别到制前力功加务动動包化北区十午华单南即历原去县参及友反发取变口只可"
    u"台右号司合同名后向否含听启告员周命和品哈商問器四回因国图土在地场址型城基報場填增声处备复"
    u"外多大天失头女好如始子字存学安宋完定实审客家容密对导将小少尔就局展山岁州工左已市布常平年"
    u"并广序库应店度建开异式引张当录形影径待後得微心必志态思性总息您情意感成我或户所手打找技投"
    u"报拉持指按换据排接推提播支收改放政效数整文料断新方族无日时明易星是時景更最月有服期木未本"
    u"机权束条来板构析果查标样核格案检模次款止正此步歳段每比民気水求江汽没治法注活流海消清游源"
    u"火点無然片版物特率环现球理生用由电男画界番登的监目直相省看県真知码确示社票私种科秒称移程"
    u"稍税稿空立站章端笑符第等签简算管箱米类系素索约级线组经结给络统编网置美老考者而联能自至色"
    u"节英藏行表装西要見见规视角解言計記話読计认议记论设证评试话询该详语误说请读调象责败账货购"
    u"费资起超路身车转软载辑输达过运近还这进连述退送选通速造連道邮部都配释里重量金钟钮链销错键"
    u"长開間関门闭问间队阳陆限院除雅集雷需非面音页项预频题额首验高黑가간값개거게결경고공과구그"
    u"글기나내는능니다당대도동되된드든들디라래러력로록료류른를름리만메면명목문미버번보복부분비"
    u"사산상색생서성세션소수스습시식신아야어에여열오와요용우운원위으은을음의이인일임입자작장재"
    u"적전정제져조주지진째체출치크태터턴트튼하한할함해호화환회";

static bool is_common(unsigned code)
{
    size_t at = 0;
    for (size_t n = COUNT(common) - 1; n > 1; n -= n / 2)
        at += n / 2 & -(size_t)(common[at + n / 2] <= code); /* a branch would mispredict */
    return common[at] == code;
}

/* In a run of uncommon characters, the odds are that they are rare ones. */
static enum state other_han(enum state before)
{
    if (before == OTHER_HAN_2 || before == OTHER_HAN_MORE)
        return OTHER_HAN_MORE;
    return before == OTHER_HAN_1 ? OTHER_HAN_2 : OTHER_HAN_1;
}

static enum state three_bytes(enum state before, unsigned code)
{
    if (code >= 0x4e00 && code <= 0x9fff)
        return is_common(code) ? COMMON_HAN : other_han(before);
    if (code >= 0xac00 && code <= 0xd7a3)
        return is_common(code) ? COMMON_HANGUL : OTHER_HANGUL;
    if (code >= 0x3040 && code <= 0x30ff)
        return !is_common(code) ? OTHER_HAN_1 : code < 0x30a0 ? HIRAGANA : KATAKANA;
    if (code >= 0x3400 && code < 0xfe00)
        return RARE;
    if (code >> 7 == 0x900 >> 7 || code >> 7 == 0xe00 >> 7)
        return HINDI_OR_THAI;
    if (code < 0x2000)
        return code < 0x1e00 ? OTHER_SCRIPT : ACCENTED;
    return code < 0x2030 || code >> 5 == 0x3000 >> 5 || code >> 8 == 0xff ? WIDE_MARK : SYMBOL;
}

/* The state of the character at *at. Moves past it. */
static enum state script_state(enum state before, const char **at, const char *end)
{
    const unsigned char *p = (const unsigned char *)*at;
    size_t length = utf8_length(*at, end);
    *at += length > 0 ? length : 1;
    switch (length) {
    case 2:
        return *p < 0xcc ? ACCENTED : *p >= 0xd0 && *p < 0xd4 ? CYRILLIC : OTHER_TWO_BYTES;
    case 3:
        return three_bytes(before, (p[0] & 0xfU) << 12 | (p[1] & 0x3fU) << 6 | (p[2] & 0x3fU));
    case 4:
        return p[0] == 0xf0 && p[1] == 0x9f ? EMOJI : RARE;
    default:
        return STRAY_BYTE;
    }
}

uint64_t tokens_estimate_weight(enum model model, struct span text)
{
    enum family family = families[model];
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
