/* What the estimate tells apart outside ASCII. */
#include <uchar.h>

#include "normalize/view/estimate.h"
#include "json/json.h"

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

enum state script_state(enum state before, const char **at, const char *end)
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
