#include "normalize/detect.h"

#include "normalize/pattern.h"
#include "json/json.h"

#define MESSAGE_LINES_MAX 5
#define DECLINE_BYTES_MAX 600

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

/* The words with which a server declines, anywhere in a short answer. Followed by a value, they are
 * a record's key.
 */
static struct builtin_pattern declining_words = {
    "(?ix) \\b (?: try (?: \\h \\w+ ){0,3} \\h (?: again | later ) | retry | please | sorry"
    "  | (?: come | check ) \\h back | slow \\h down"
    "  | missing | required | requires | invalid | malformed | unsupported | unrecognized"
    "  | must \\h (?: be | not | have | provide | specify ) | expected \\h .{1,40} \\h (?: got | "
    "received )"
    "  | (?: not | \\w+n't | no \\h longer ) \\h (?: be \\h | been \\h )? (?: currently \\h | yet "
    "\\h )?"
    "    (?: allowed | permitted | authori[sz]ed | authenticated | supported | available | ready"
    "      | configured | connected | initiali[sz]ed | enabled | responding | valid | provided"
    "      | (?: logged | signed ) \\h in | have \\h (?: access | permission ) )"
    "  | unavailable | unreachable | unauthori[sz]ed | unauthenticated | forbidden | denied | "
    "refused"
    "  | insufficient | (?: authentication | login ) \\h (?: needed | expired )"
    "  | (?: token | session | key | credentials? ) \\h (?: has \\h | have \\h | is \\h )? expired"
    "  | rate [\\h_-]? limit \\w* | throttl \\w+ | too \\h many | exceeded | exhausted"
    "  | (?: limit | quota ) \\h (?: has \\h been \\h )? reached | out \\h of \\h (?: credits | "
    "quota )"
    "  | overloaded | (?: is | too | server ) \\h (?: busy | down ) | at \\h capacity | temporar "
    "\\w+"
    "  | (?: for | under | undergoing ) \\h (?: \\w+ \\h )? maintenance | timed \\h out | bad \\h "
    "gateway"
    "  | unable \\h to | failed \\h to | could \\h not | couldn't | cannot | can't | went \\h wrong"
    ") \\b (?! [\\h\\w]{0,20} \\** : \\** \\h* (?: \\d | true \\b | false \\b | yes \\b | no \\b | "
    "none \\b ) )"};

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
    bool may_refuse = is_short(text) &&
                      (builtin_matches(&doubtful_opening, text) ||
                       (text.n <= DECLINE_BYTES_MAX && builtin_matches(&declining_words, text)));
    return may_refuse ? DETECTED_DOUBT : DETECTED_NOTHING;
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

/* Objects */

static const char *const message_names[] = {
    "message",           "msg",    "error_message", "errorMessage", "error_msg",
    "error_description", "reason", "detail",        "description",  NULL};
static const char *const status_names[] = {"status", "code", "status_code", "statusCode", NULL};
static const char *const failed_states[] = {"failed", "failure", "fail", "error", "errored", NULL};

/* The other members in which APIs describe an error, or the request that met it. */
static const char *const detail_names[] = {"error",       "errors",
                                           "success",     "ok",
                                           "object",      "type",
                                           "title",       "errno",
                                           "error_code",  "errorCode",
                                           "error_type",  "details",
                                           "hint",        "suggestion",
                                           "stack",       "traceback",
                                           "meta",        "metadata",
                                           "timestamp",   "jsonrpc",
                                           "request_id",  "requestId",
                                           "trace_id",    "traceId",
                                           "request",     "arguments",
                                           "params",      "path",
                                           "method",      "instance",
                                           "retry_after", "retryAfter",
                                           "retryable",   "documentation_url",
                                           NULL};

/* What one walk finds in an object. */
struct survey {
    struct span message;   /* a string, or absent */
    bool has_error_status; /* a number from 400 to 599, as its status or code */
    bool is_typed_error;   /* its `type` or `object` is "error" */
    bool opens_with_mark, has_empty_list, has_figure;
    int facts; /* all that is neither empty nor about an error: 1 for a value, 2 for more */
};

static int facts_in(struct span name, struct span value)
{
    enum js_type type = js_type(value);
    if (type >= JS_ARRAY)
        return js_is_empty(value) ? 0 : 2;
    if (type == JS_STRING && (js_is(name, "state") || js_is(name, "status"))) /* of some job */
        return !is_one_of_strings(value, failed_states) ? 2 : !js_is(value, "error");
    return type == JS_TRUE || (type == JS_STRING && value.n > 2) ||
           (type == JS_NUMBER && !is_zero(value));
}

static struct survey survey_of(struct span object)
{
    static const char *const mark_names[] = {"error", "success", "ok", "status", NULL};
    struct survey survey = {0};
    bool is_first = true;
    for (struct js_walk w = js_members(object); js_next(&w); is_first = false) {
        enum js_type type = js_type(w.value);
        int64_t number = 0;
        survey.opens_with_mark |= is_first && is_one_of_strings(w.name, mark_names);
        survey.is_typed_error |=
            (js_is(w.name, "type") || js_is(w.name, "object")) && js_is(w.value, "error");
        if (is_one_of_strings(w.name, message_names)) {
            survey.message = type == JS_STRING ? w.value : survey.message;
        } else if (is_one_of_strings(w.name, status_names) &&
                   (type == JS_NUMBER || !js_is(w.name, "status"))) {
            js_to_int(type == JS_STRING ? (struct span){w.value.p + 1, w.value.n - 2} : w.value,
                      &number);
            survey.has_error_status |= number >= 400 && number <= 599;
        } else if (!is_one_of_strings(w.name, detail_names)) {
            survey.facts += facts_in(w.name, w.value);
            survey.has_empty_list |= type == JS_ARRAY && js_is_empty(w.value);
            survey.has_figure |= type == JS_NUMBER && !js_is(w.name, "id");
        }
    }
    return survey;
}

/* Whether `error` is set. A fraction there, beside other members, is a measurement. */
static bool has_error(const struct document *document)
{
    struct span error = document->marks.error;
    enum js_type type = js_type(error);
    int64_t code = 0;
    if (type != JS_NUMBER)
        return type == JS_TRUE || (type == JS_STRING && error.n > 2) || !js_is_empty(error);
    bool is_alone = document->json.n == strlen("{\"error\":}") + error.n;
    return !is_zero(error) && (is_alone || (!span_contains(error, ".") && js_to_int(error, &code)));
}

static bool has_false_flag(const struct marks *marks)
{
    return js_type(marks->success) == JS_FALSE || js_type(marks->ok) == JS_FALSE;
}

bool detect_failure_mark(const struct document *document)
{
    return has_false_flag(&document->marks) || js_is(document->marks.status, "error") ||
           has_error(document);
}

/*
 * Whether the error is all that a marked object tells, or it is a record of something that failed.
 * A failure often repeats an argument or two, so each further sign of one makes up for a fact.
 */
static enum detection judge_marked(const struct document *document, const struct survey *survey)
{
    const struct marks *o = &document->marks;
    bool has_flag = has_false_flag(o), has_status = js_is(o->status, "error");
    bool has_cause = has_error(document) || survey->message.n > 0 || survey->has_error_status ||
                     !js_is_empty(o->errors);
    if (document_is_envelope(document) && (has_flag || has_status))
        return DETECTED_FAILURE;
    if (!has_flag && !has_status && js_type(o->error) == JS_NUMBER && survey->has_figure &&
        survey->message.n == 0)
        return DETECTED_DOUBT; /* a count of errors, perhaps */
    int signs = survey->opens_with_mark + survey->has_empty_list + (has_flag || has_status) +
                survey->has_error_status;
    int allowed = has_cause ? 1 + signs : has_flag;
    return survey->facts <= allowed ? DETECTED_FAILURE : DETECTED_DOUBT;
}

static bool is_doubtful(const struct marks *marks)
{
    return is_one_of_strings(marks->status, failed_states) ||
           is_one_of_strings(marks->state, failed_states) ||
           (js_type(marks->data) <= JS_NULL && !js_is_empty(marks->errors)); /* GraphQL */
}

/* An object without a mark may still be nothing but an HTTP status and its message. */
static enum detection judge_unmarked(const struct document *document, const struct survey *survey)
{
    bool has_message = survey->message.n > 0;
    if (survey->facts == 0 && survey->has_error_status &&
        (has_message || js_get(document->json, "title").n > 0)) /* the latter is RFC 9457's */
        return DETECTED_FAILURE;
    if (survey->has_error_status || survey->is_typed_error || is_doubtful(&document->marks))
        return DETECTED_DOUBT;
    struct buf scratch = {0};
    bool may_refuse = has_message && survey->facts <= 2 &&
                      detect_in_text(js_text(survey->message, &scratch)) != DETECTED_NOTHING;
    buf_free(&scratch);
    return may_refuse ? DETECTED_DOUBT : DETECTED_NOTHING;
}

enum detection detect_failure(const struct document *document)
{
    if (document->json.n == 0)
        return detect_in_text(span_trim(document->text));
    struct survey survey = survey_of(document->json);
    return detect_failure_mark(document) ? judge_marked(document, &survey)
                                         : judge_unmarked(document, &survey);
}

enum detection detect_typed_failure(const struct document *document)
{
    const struct marks *marks = &document->marks;
    struct survey survey = survey_of(document->json);
    if (has_false_flag(marks) || js_type(marks->error) == JS_TRUE)
        return judge_marked(document, &survey);
    bool may_fail = is_doubtful(marks) || !js_is_empty(marks->error) || survey.has_error_status;
    return may_fail ? DETECTED_DOUBT : DETECTED_NOTHING;
}
