#include "config/tool_name.h"

#include <ctype.h>

#include "base/buf.h"

/* The lists are generous, since taking a read for a write only costs a miss. Each word stands
 * between spaces. */

static const char reading_verbs[] =
    " get list read search find fetch lookup describe show view inspect count browse retrieve"
    " explain analyze analyse calculate compare estimate identify peek preview summarize ";

/* These also count as the start or end of a longer word: `createrecord`, `bulkinsert`, `deletes`.
 */
static const char writing_stems[] =
    " append assign cancel clear creat create delet delete deploy destroy disable enable erase"
    " insert install modif modify publish purge regist register remov remove renam rename replac"
    " replace reset restart restore revoke save send submit subscribe toggle truncate updat update"
    " upload upsert writ write edit execut execute ";

/* These only count as the start of a longer word, and `innocent_words` are the exceptions. */
static const char writing_prefixes[] = " add set put drop push move kill stop make post run exec ";
static const char innocent_words[] =
    " addr address addresses additional setting settings posts postal postcode postgres postgresql"
    " runs runtime runner runners running movement movements editor editors edition registry"
    " creator creators writer writers sender senders ";

static const char writing_verbs[] =
    " abort accept ack acknowledge acquire activate adjust advance alter amend annotate apply"
    " approve archive attach authenticate authorize back backup ban bind book boot bootstrap"
    " broadcast build bump burn buy capture change charge checkin checkout choose claim clean"
    " cleanup click clone close comment commit compact compile complete compose compress configure"
    " confirm connect consume copy cp deactivate decline decr decrement del demote deny deposit"
    " dequeue detach discard disconnect dismiss dispatch download drag draft duplicate emit empty"
    " end enqueue enroll evict expire export extend fill finalize finish fire fix flush follow"
    " forget fork forward freeze generate goto grant hide hover import incr increase decrease"
    " increment ingest init initialize inject invalidate invite join launch leave like link load"
    " lock login logout mark memorize merge migrate mint mkdir mount mutate mutation mv mute"
    " navigate new next notify open order overwrite patch pause pay persist pick pin place play pop"
    " press print promote provision prune pull purchase queue raise react rebase reboot record"
    " redeem redo refresh refund reject release reload remember renew reorder repair reply reserve"
    " resize resolve respond resume retry revert rm rmdir rollback rotate scale schedule scroll"
    " seed select sell share shutdown sign signin signout signup skip snooze spawn split stage "
    "stake"
    " star start stash step store suspend swap switch sync tag take tap terminate think"
    " sequentialthinking tick touch track trade train transfer transition trash trigger turn tweet"
    " type unblock undo upgrade use vacuum vote wipe withdraw ";

/* Words that are mostly nouns, and so only count where a name opens with them: `block_user`. */
static const char opening_verbs[] =
    " block email flag index issue label log message note rate report ";

static const char open_words[] =
    " act action api ask bash batch call cli cmd code command curl cypher do eval evaluate exec"
    " execute gql graphql handle http invoke javascript manage op operation perform powershell"
    " process python query repl request rpc run script sh shell sql ssh terminal ";

/* After a verb of reading, these begin a second action, as in `get_or_create`. */
static const char conjunctions[] = " and or then n else plus ";

/* These are never nouns, so they write even as the second of two words: `list_add`. */
static const char pure_verbs[] =
    " add append clear create delete destroy insert pop push remove rename replace ";

static bool is_among(struct span word, const char *list)
{
    for (struct span rest = span_of(list + 1); rest.n > 0;)
        if (span_equal(span_cut(&rest, ' '), word))
            return true;
    return false;
}

static bool has_affix(struct span word, const char *list, bool at_end_too)
{
    for (struct span rest = span_of(list + 1); rest.n > 0;) {
        struct span affix = span_cut(&rest, ' ');
        if (word.n >= affix.n &&
            (span_equal((struct span){word.p, affix.n}, affix) ||
             (at_end_too && span_equal(span_after(word, word.n - affix.n), affix))))
            return true;
    }
    return false;
}

static enum name_meaning meaning_of(struct span word)
{
    if (is_among(word, open_words))
        return NAME_OPEN;
    if (is_among(word, innocent_words))
        return NAME_READS;
    if (is_among(word, writing_verbs) || has_affix(word, writing_stems, true) ||
        has_affix(word, writing_prefixes, false))
        return NAME_WRITES;
    bool has_prefix = span_starts(word, "re") || span_starts(word, "un");
    return has_prefix ? meaning_of(span_after(word, 2)) : NAME_READS;
}

/* Writes the name's words in lower case, each followed by a space: `HTTPPost.v2` is `http post v`.
 */
static void split(struct buf *words, const unsigned char *name)
{
    for (const unsigned char *c = name; *c != '\0'; c++) {
        if (!isalpha(*c))
            continue;
        buf_add_char(words, (char)tolower(*c));
        if (!isalpha(c[1]) || (isupper(c[1]) && (islower(*c) || islower(c[2]))))
            buf_add_char(words, ' ');
    }
}

enum name_meaning tool_name_meaning(const char *name)
{
    struct buf words = {0};
    split(&words, (const unsigned char *)name);
    struct span rest = buf_span(&words), first = span_cut(&rest, ' ');
    bool opens_with_read = is_among(first, reading_verbs);
    enum name_meaning meaning = opens_with_read ? NAME_READS : meaning_of(first);
    if (first.n == 0)
        meaning = NAME_OPEN;
    else if (rest.n > 0 && (opens_with_read ? is_among(span_trim(rest), pure_verbs)
                                            : is_among(first, opening_verbs)))
        meaning = NAME_WRITES;

    for (bool counts = !opens_with_read; rest.n > 0 && meaning != NAME_WRITES;) {
        struct span word = span_cut(&rest, ' ');
        if (counts && meaning_of(word) != NAME_READS)
            meaning = meaning_of(word);
        counts |= is_among(word, conjunctions);
    }
    buf_free(&words);
    return meaning;
}
