#include "normalize/detect.h"

#include "normalize/pattern.h"
#include "json/json.h"

#define MESSAGE_LINES_MAX 5

/* Emoji and other symbols, a log's [tag], and bold marks. A heading or a bullet is not among them.
 */
#define OPENING                                                                                    \
    "(?ix) \\A \\s* (?: [\\p{So}×‼] \\x{FE0F}? \\s* ){0,3} (?: \\[ [^]\\n]{1,40} \\] \\h* "     \
    "){0,3}? \\** "
#define LINE_END "\\h* (?: [\\r\\n] | \\z )"
#define NO_VALUE "(?: none | null | nil | false | no | n/a | 0 | \\d+\\.\\d+%? )" LINE_END

/* A figure with at most a unit after it. Three digits from 400 to 599 are an HTTP status. */
#define MEASUREMENT                                                                                \
    "(?! [45]\\d\\d (?! [\\d.,%] ) ) [-+±~≈<>≤≥$€£]* \\h* "                              \
    "(?: \\d*\\.\\d+ (?! \\.\\d ) | \\d[\\d,]* \\h* (?: % | \\S{0,8} " LINE_END ") )"

/* Words that make "error" a statistic, a part of some record, or a topic. */
#define NOT_A_REPORT                                                                               \
    "(?! (?: standard | std | mean | median | average | avg | absolute | relative | squared? | "   \
    "rms"                                                                                          \
    "      | margin | sampling | rounding | tracking | max | maximum | min | minimum | total"      \
    "      | last | previous | latest | recent | first | top | common | typical | expected"        \
    "      | example | sample | no | zero | without | of | on | and | per | about | human"         \
    "      | fix | fixes | fixed | handles? | type \\h I+ ) \\b )"

/* Matches the start of an error message, but not a record or prose that is about errors. */
static struct builtin_pattern error_opening = {
    OPENING
    "(?:"
    "    (?: (?: (?:unexpected|internal|fatal|server|client|api|http|network|connection|tool"
    "              |request|validation|mcp) \\h )* error (?: \\h \\(? -?\\d+ \\)? )?"
    "      | (?-i: (?: [a-z_][\\w]* \\. )* [A-Z]\\w* (?:Error|Exception) ) | exception )"
    "    \\** : \\**+ (?! \\h* " NO_VALUE ")"
    "  | (?: " NOT_A_REPORT " [\\pL\\d] [\\pL\\d./'_-]* \\h ){0,4} (?: error | exception )"
    "    (?: \\h? [([] [^])\\n]{1,40} [])] | \\h (?: code \\h )? \\#? [A-Z-]?\\d+ | \\h occurred )?"
    "    \\** (?: \\h? : | ! | \\h [-–—] \\h ) \\**+ \\h*+ (?! " NO_VALUE " | " MEASUREMENT ")"
    "  | (?: " NOT_A_REPORT " \\pL+ \\h ){1,2} error \\h (?: while | when | during | occurred ) \\b"
    "  | (?: internal \\h (?: server \\h )? | unknown \\h | unexpected \\h ) error \\.? " LINE_END
    "  | (?: http \\h )? error \\h [45]\\d\\d (?: " LINE_END " | \\h (?-i: [A-Z(] ) )"
    "  | \\[ (?: error | fatal ) \\] | (?-i: fatal | FATAL | panic ) : \\h+ \\pL"
    "  | error \\h (?! (?:handling|logging|reporting|tracking|monitoring|checking)"
    "                  (?: : | \\h* (?:\\R|\\z) | \\h (?:is|are|was|in|and|for|with|of) \\b ) )"
    "    [a-z]{2,} ing \\b (?<!string) (?! \\** : \\** \\h* \\d )"
    "  | error \\h (?:while|when|during|occurred) \\b"
    "  | error \\h (?:in|from|on|at) \\h [^:\\n]+ :"
    "  | (?: (?: sorry | oops ) [,.!] \\h )?"
    "    (?: an \\h (?:\\w+ \\h)? error \\h (?:has \\h)? occurred | something \\h went \\h wrong"
    "      | (?: there \\h was | (?: I \\h | we \\h )? encountered ) \\h an \\h (?:\\w+ \\h)? "
    "error ) \\b"
    "  | (?:failed|unable) \\h to \\h \\w"
    "  | (?: could \\h not | couldn't | cannot | can't ) \\h"
    "    (?: connect | reach | fetch | retrieve | resolve | authenticate ) \\b"
    "  | (?: " NOT_A_REPORT " \\w+ \\h ){0,2}"
    "    (?: request | call | query | connection | operation | execution | authentication"
    "      | authorization | fetch | search | lookup | tool ) \\h failed"
    "    (?: \\** : \\**+ \\h*+ (?! " NO_VALUE " | " MEASUREMENT
    ") | \\h with \\b | [.!]? " LINE_END ")"
    "  | (?: access | permission ) \\h denied (?: [.!]? " LINE_END " | \\h - | : \\h*+ (?! \\d ) )"
    "  | (?-i: E (?: NOENT | ACCES | PERM | CONN[A-Z]+ | TIMEDOUT | NOTFOUND ) ) :"
    "  | (?: \\#+ \\h [❌⛔🚫] \\h* | (?<= [❌⛔🚫] | [❌⛔🚫] \\h | [❌⛔🚫] \\h \\*\\* ) )"
    "    (?: \\pL+ \\h ){0,3} error \\** (?: : \\**+ \\h*+ (?! " NO_VALUE ") | " LINE_END ")"
    "  | error \\h code : \\h [45]\\d\\d \\h - | [\\w.-]+ (?: \\h \\w+ )? : \\h (?-i: error ) : "
    "\\h \\pL"
    "  | unknown \\h tool \\h* :"
    "  | traceback \\h \\(most"
    ")"};

/* Openings that servers use for failures, but also for findings and for the records of jobs. */
static struct builtin_pattern doubtful_opening = {
    OPENING
    "(?: (?<= [❌⛔🚫✗✘✖] | [❌⛔🚫✗✘✖] \\h ) | could \\h not \\b | couldn't | cannot \\b | can't"
    "  | (?: [\\w'\"-]+ \\h ){0,4} (?: failed | failure | timed \\h out )"
    "    (?: : \\h*+ (?! " NO_VALUE " | " MEASUREMENT
    ") | \\h (?: with | after ) \\b | [.!]? " LINE_END ")"
    "  | rate \\h limit \\h (?: exceeded | reached ) | too \\h many \\h requests"
    "  | (?: (?: " NOT_A_REPORT " \\pL+ \\h ){0,3} (?: error | timeout )"
    "      | connection \\h (?: refused | reset | closed | lost )"
    "      | (?: invalid | missing | expired ) \\h (?: api \\h key | token | credentials )"
    "    ) [.!]? \\z"
    "  | (?: http \\h )? (?: 40[13] | 429 | 50[0234] ) :? \\h"
    "    (?: unauthorized | forbidden | too \\h many | internal | bad | service | gateway ) \\b"
    "  | service \\h unavailable | unauthorized \\b | forbidden \\b"
    ")"};

/* A frame of a JavaScript or Java stack trace, which makes an error message longer than usual. */
static struct builtin_pattern stack_frame = {"\\A\\s*(?:.+\\R){1,3}\\h+at .*:\\d+"};

static bool is_short(struct span text)
{
    size_t lines = 0;
    while (text.n > 0 && lines <= MESSAGE_LINES_MAX) {
        struct span line = span_trim(span_cut(&text, '\n'));
        while (line.n > 0 && lines <= MESSAGE_LINES_MAX)
            lines += span_trim(span_cut(&line, '\r')).n > 0;
    }
    return lines <= MESSAGE_LINES_MAX;
}

static enum detection detect_in_text(struct span text)
{
    if (builtin_matches(&error_opening, text))
        return is_short(text) || builtin_matches(&stack_frame, text) ? DETECTED_FAILURE
                                                                     : DETECTED_DOUBT;
    return is_short(text) && builtin_matches(&doubtful_opening, text) ? DETECTED_DOUBT
                                                                      : DETECTED_NOTHING;
}

static bool is_zero(struct span number)
{
    size_t at = 0;
    while (at < number.n && strchr("-0.", number.p[at]) != NULL)
        at++;
    return at == number.n || number.p[at] == 'e' || number.p[at] == 'E';
}

static bool is_one_of_strings(struct span value, const char *const *words)
{
    if (js_type(value) != JS_STRING)
        return false;
    while (*words != NULL && !span_is_nocase((struct span){value.p + 1, value.n - 2}, *words))
        words++;
    return *words != NULL;
}

/* A numeric `error` is an error code, unless the object reads as a measurement. */
static enum detection detect_in_number(struct span error, struct span object)
{
    static const char *const messages[] = {"message", "msg",    "error_message", "error_msg",
                                           "reason",  "detail", "description",   NULL};
    static const char *const codes[] = {"error",      "code",  "status", "status_code",
                                        "statusCode", "errno", "id",     NULL};
    bool has_others = false, has_message = false, has_figure = false;
    for (struct js_walk w = js_members(object); js_next(&w);) {
        has_others |= !js_is(w.name, "error");
        has_message |= js_type(w.value) == JS_STRING && is_one_of_strings(w.name, messages);
        has_figure |= js_type(w.value) == JS_NUMBER && !is_one_of_strings(w.name, codes);
    }
    int64_t code = 0;
    if (has_others && (span_contains(error, ".") || !js_to_int(error, &code)))
        return DETECTED_NOTHING;
    return has_figure && !has_message ? DETECTED_DOUBT : DETECTED_FAILURE;
}

static enum detection detect_in_error_member(struct span error, struct span object)
{
    enum js_type type = js_type(error);
    if (type == JS_NUMBER)
        return is_zero(error) ? DETECTED_NOTHING : detect_in_number(error, object);
    bool is_set = type == JS_TRUE || (type == JS_STRING && error.n > 2) || !js_is_empty(error);
    return is_set ? DETECTED_FAILURE : DETECTED_NOTHING;
}

static bool has_false_flag(const struct envelope_members *outcome)
{
    return js_type(outcome->success) == JS_FALSE || js_type(outcome->ok) == JS_FALSE;
}

static bool is_doubtful(const struct envelope_members *outcome)
{
    static const char *const states[] = {"failed", "failure", "fail", "error", "errored", NULL};
    return is_one_of_strings(outcome->status, states) ||
           is_one_of_strings(outcome->state, states) ||
           (js_type(outcome->data) == JS_NULL && !js_is_empty(outcome->errors)); /* GraphQL */
}

enum detection detect_failure(const struct document *document)
{
    const struct envelope_members *outcome = &document->outcome;
    if (document->json.n == 0)
        return detect_in_text(span_trim(document->text));
    if (has_false_flag(outcome) || js_is(outcome->status, "error"))
        return DETECTED_FAILURE;
    enum detection detection = detect_in_error_member(outcome->error, document->json);
    return detection == DETECTED_NOTHING && is_doubtful(outcome) ? DETECTED_DOUBT : detection;
}

enum detection detect_typed_failure(const struct document *document)
{
    const struct envelope_members *outcome = &document->outcome;
    if (has_false_flag(outcome) || js_type(outcome->error) == JS_TRUE)
        return DETECTED_FAILURE;
    return is_doubtful(outcome) || !js_is_empty(outcome->error) ? DETECTED_DOUBT : DETECTED_NOTHING;
}
