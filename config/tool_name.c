#include "config/tool_name.h"

#include <ctype.h>

#include "base/buf.h"
#include "base/words.h"

/* The lists of writing words are generous, since taking a read for a write only costs a miss, and
 * those of reading words are strict. */

static const char reading_verbs[] =
    " get list read search fetch lookup describe show view inspect count retrieve explain calculate"
    " compare estimate peek ";

/* These still say so later in a name (`issue_read`), where `git_fetch` does not. */
static const char late_reading_verbs[] = " get list read search lookup describe ";

/* These are nouns too, and then the verb comes later, as in `view_update`. */
static const char reading_nouns[] = " list search lookup view count estimate ";

/* What follows these is their object, but some tools so named start a job or keep its result. */
static const char inquiring_verbs[] =
    " find analyze analyse browse check identify look preview summarize ";

/* A tool that is named by one of these alone is as likely to make the thing as to read it. */
static const char made_things[] = " video recording storage pdf ";

static const char waiting_verbs[] = " wait await sleep delay watch listen ";
static const char stream_words[] =
    " next more new since updates stream chunk queue tail poll receive recv output terminal ";
static const char time_words[] = " time date datetime timestamp clock now today uptime epoch ";
static const char time_qualifiers[] =
    " current tell what is it the and server system local utc unix ";
static const char prepositions[] = " at by for from in of on to with ";
static const char chance_words[] = " random dice uuid ";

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
    " abandon abort accept ack acknowledge acquire activate adjust adopt advance airdrop"
    " allocate allow alter amend annotate apply approve archive arm associate attach attack"
    " authenticate authorize autoscale back backfill backup ban beep bid bind bisect book"
    " bookmark boot bootstrap borrow bridge broadcast build bump burn buy capture cd change"
    " charge chdir checkin checkout chmod choose chown claim clean cleanup click clone close"
    " combine comment commit compact compile complete compose compress configure confirm connect"
    " consolidate consume continue copy cordon cp craft dblclick deactivate deallocate debit dec"
    " decline decr decrby decrease decrement decrypt deduct dedupe del delegate demote deny"
    " deposit dequeue detach dig dim disarm discard disconnect dismiss dispatch dm doubleclick"
    " download downvote draft drag drain draw duplicate eat embed emit empty emulate encrypt end"
    " enlist enqueue enroll enter equip escalate evict expire export expose expunge extend"
    " favorite fill finalize finish fire fix flush flushall flushdb focus follow forget fork"
    " forward freeze fund generate getdel getset give go goto grant halt hdel hibernate hide"
    " highlight hincrby hire hmset hotkey hover hset import inc incr incrby increase increment"
    " ingest init initialize inject ins interrupt invalidate invite isolate join jump keydown"
    " keypress keyup kick launch learn leave lend like link liquidate load lock login logout"
    " lpop lpush lrem lset ltrim mark memorize merge migrate mint mitigate mk mkdir mkfile mount"
    " mset mutate mutation mute mv navigate new next nominate notify off onboard open order"
    " overwrite paint paste patch pause pay persist pick pin place play pop populate postpone"
    " press print prioritize proceed produce promote propose protect provision prune pull"
    " purchase quarantine queue quit raise react rebase reboot record redeem redo refresh refund"
    " reindex reject release reload rem remediate remember remind renew reorder repair repay"
    " reply reserve resize resolve respond resume retry revert rm rmdir rollback rollout rotate"
    " rpop rpush rsvp sadd scaffold scale schedule scroll seed select sell sequentialthinking"
    " settle share shuffle shutdown sign signin signout signup silence skip snooze spawn speak"
    " sort spend split spop squash srem stage stake star start stash step store suppress suspend "
    "swap"
    " swipe switch symlink sync tag taint take tap teach teardown teleport terminate think tick"
    " topup touch track trade train transfer transition trash trigger turn tweet type unblock"
    " uncheck undo unzip upd upgrade upvote use vacuum visit void vote wake whitelist wipe"
    " withdraw wrap xack xadd xdel zadd zincrby zrem ";

/* These are mostly nouns, and so only count before an object, as the first word or after a
 * product's name: `block_user`, `gmail_label_thread`. */
static const char opening_verbs[] =
    " alert block credit email flag group index input issue label log message note power rate"
    " report zip ";

static const char open_words[] =
    " act action api ask bash batch browser call cli cmd code command computer curl cypher do"
    " eval evaluate exec execute generic gql graphql handle http invoke javascript keyboard"
    " manage management mouse op operation perform powershell process python query repl request"
    " rpc run script sh shell sql ssh terminal ";

/* A tool that has just the name of such a program runs any of its commands. */
static const char programs[] = " aws az docker gcloud gh git helm kubectl npm psql terraform ";

/* After a verb of reading, these begin a second action, as in `get_or_create`. */
static const char conjunctions[] = " and or then n else plus ";

/* These are never nouns, so they write even as the last word after one that may be: `list_add`. */
static const char pure_verbs[] =
    " add append clear create delete destroy insert move pop push remove rename replace ";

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
    if (word_is_among(word, open_words))
        return NAME_OPEN;
    if (word_is_among(word, innocent_words))
        return NAME_SILENT;
    if (word_is_among(word, writing_verbs) || has_affix(word, writing_stems, true) ||
        has_affix(word, writing_prefixes, false))
        return NAME_WRITES;
    bool has_prefix = span_starts(word, "re") || span_starts(word, "un");
    return has_prefix ? meaning_of(span_after(word, 2)) : NAME_SILENT;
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

static struct span first_of(struct span words)
{
    return span_cut(&words, ' ');
}

/* The words before the first preposition, which say what the tool acts on. */
static struct span main_words(struct span words)
{
    struct span rest = words;
    while (rest.n > 0 && !word_is_among(first_of(rest), prepositions))
        span_cut(&rest, ' ');
    return (struct span){words.p, words.n - rest.n};
}

/* Whether a word of `rest` may be the verb, with the word before them all as its object. A thing
 * that is listed or searched is mostly in the plural, so the last word counts in any case. */
static bool has_later_verb(struct span rest)
{
    for (rest = main_words(rest); rest.n > 0;) {
        struct span word = span_cut(&rest, ' ');
        struct span stem = span_starts(word, "re") ? span_after(word, 2) : word;
        if (word_is_among(word, pure_verbs) || word_is_among(word, writing_stems) ||
            (rest.n == 0 &&
             (word_is_among(word, writing_verbs) || word_is_among(stem, writing_verbs))))
            return true;
    }
    return false;
}

/* `rest` follows a verb of reading, and is its object up to any conjunction. */
static enum name_meaning meaning_after_read(struct span verb, struct span rest,
                                            enum name_meaning meaning)
{
    if (word_is_among(verb, reading_nouns) && has_later_verb(rest))
        meaning = NAME_OPEN;
    bool counts = false;
    for (size_t i = 0; rest.n > 0 && meaning != NAME_WRITES; i++) {
        struct span word = span_cut(&rest, ' ');
        if (rest.n == 0 && (i == 0 || span_is(verb, "list")) && word_is_among(word, pure_verbs))
            return NAME_WRITES;
        if (word_is_among(word, counts ? waiting_verbs : " until blocking "))
            return NAME_WAITS;
        if (counts && meaning_of(word) != NAME_SILENT)
            meaning = meaning_of(word);
        counts |= word_is_among(word, conjunctions);
    }
    return meaning;
}

static enum name_meaning meaning_of_words(struct span words)
{
    if (words.n == 0 || word_is_among(span_trim(words), programs))
        return NAME_OPEN;
    enum name_meaning meaning = NAME_SILENT;
    struct span rest = words;
    for (size_t i = 0; rest.n > 0 && meaning != NAME_WRITES; i++) {
        struct span word = span_cut(&rest, ' '), next = first_of(rest);
        /* A word in -ize is a verb, so `list` or `search` after it is a noun. */
        if (i == 0 && (word_is_among(word, inquiring_verbs) ||
                       (span_ends(word, "ize") && meaning_of(word) == NAME_SILENT)))
            return meaning_after_read(word, rest, NAME_SILENT);
        if (i == 0 && word_is_among(word, reading_verbs))
            return meaning_after_read(word, rest, NAME_READS);
        /* The verb may be a noun here, and the next word the verb, as in `mailing_list_join`. */
        if (word_is_among(word, late_reading_verbs))
            return meaning_after_read(word, rest,
                                      meaning_of(next) == NAME_WRITES ? NAME_OPEN : NAME_READS);
        if (word_is_among(word, waiting_verbs) &&
            (i == 0 || rest.n == 0 || span_starts(word, "wait")))
            return NAME_WAITS;
        if (i < 2 && word_is_among(word, opening_verbs) && rest.n > 0 &&
            !word_is_among(next, reading_verbs))
            return NAME_WRITES;
        if (meaning_of(word) != NAME_SILENT)
            meaning = meaning_of(word);
    }
    return meaning;
}

/* Whether all the words do is ask for the time, as `now` and `current_date` do. */
static bool tells_time(struct span words)
{
    for (struct span rest = words; rest.n > 0;) {
        struct span word = span_cut(&rest, ' ');
        if (!word_is_among(word, time_words) && !word_is_among(word, time_qualifiers))
            return false;
    }
    return any_word_is_among(words, time_words);
}

/* Whether a tool that reads would answer differently each time. `get_time_zones` would not. */
static bool is_volatile(struct span words)
{
    struct span last = SPAN_NONE;
    for (struct span rest = main_words(words); rest.n > 0;) {
        struct span word = span_cut(&rest, ' ');
        last = word_is_among(word, time_qualifiers) ? last : word;
    }
    bool is_current =
        any_word_is_among(words, " current now ") && any_word_is_among(words, time_words);
    bool takes_from_queue =
        span_is(first_of(words), "read") && word_is_among(last, " messages events ");
    return word_is_among(last, time_words) || is_current || takes_from_queue ||
           any_word_is_among(words, stream_words) || any_word_is_among(words, chance_words);
}

struct tool_name tool_name_read(const char *name)
{
    struct buf text = {0};
    split(&text, (const unsigned char *)name);
    struct span words = buf_span(&text);
    struct tool_name result = {meaning_of_words(words), is_volatile(words)};
    /* Only annotations can settle `pull_request_read`, or `next_page`, which may turn a page. */
    bool is_noun_before_read = result.meaning == NAME_WRITES && span_ends(words, " read ") &&
                               !any_word_is_among(words, " mark set as ");
    if (tells_time(words))
        result = (struct tool_name){NAME_READS, true};
    else if (is_noun_before_read || span_is(first_of(words), "next"))
        result.meaning = NAME_OPEN;
    else if (result.meaning != NAME_READS && result.meaning != NAME_WAITS &&
             any_word_is_among(words, made_things))
        result.meaning = NAME_WRITES;
    buf_free(&text);
    return result;
}

bool tool_name_has_word(const char *name, const char *list)
{
    struct buf words = {0};
    split(&words, (const unsigned char *)name);
    bool has = any_word_is_among(buf_span(&words), list);
    buf_free(&words);
    return has;
}
