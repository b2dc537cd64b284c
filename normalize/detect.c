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

/* How a server declines, anywhere in a short answer: it denies something, asks for something, or
 * puts the caller off. That a thing was not found is an answer. Followed by a value, the words are
 * a record's key. */
static struct builtin_pattern declining_words = {
    "(?ix) \\b (?: (?: not | cannot | \\w+n['’]t | no \\h longer | unable ) (?! \\h found )"
    "  | no \\h (?: \\w+ \\h ){1,3} (?: provided | given | specified | selected | configured | set "
    "| left )"
    "  | no \\h (?: active | access | permission | connection | response )"
    "  | un (?: available | reachable | authori[sz]ed | authenticated | supported | recognized )"
    "  | missing | invalid | malformed | insufficient | forbidden | denied | refused | rejected"
    "  | (?: is | are | was | been | has | account | token | session | key ) \\h (?: currently \\h "
    ")?"
    "    (?: expired | revoked | suspended | disabled | blocked | locked | offline | down | busy | "
    "starting"
    "      | restarting | loading | indexing | warming )"
    "  | please | sorry | must | require[ds] | needed | you (?: '?ll )? \\h (?: need | lack ) | "
    "expected \\h .{1,40} \\h (?: got | received )"
    "  | (?: \\A | (?<= [.!:] \\h ) ) (?: provide | specify | upgrade | contact | wait | "
    "authenticate | (?: sign | log ) \\h? in )"
    "  | try (?: \\h \\w+ ){0,3} \\h again | retry | later | shortly | right \\h now | at \\h (?: "
    "the \\h moment | this \\h time )"
    "  | (?: come | check | be ) \\h back | slow \\h down | back \\h? off | still \\h \\w+ing | "
    "temporar \\w+"
    "  | rate [\\h_-]? limit \\w* | throttl \\w+ | too \\h (?: many | fast | busy | large | long ) "
    "| exceed (?: s | ed ) | exhausted"
    "  | (?: reached | hit | over | used | out \\h of ) \\h (?: \\w+ \\h ){0,4} (?: limit | quota "
    "| credits )"
    "  | (?: limit | quota ) \\h (?: \\w+ \\h ){0,2} reached | server \\h (?: busy | down )"
    "  | overloaded | at \\h capacity | maintenance | timed \\h out | bad \\h (?: gateway | "
    "request | credentials )"
    "  | failed \\h to | went \\h wrong"
    ") \\b (?! [\\h\\w]{0,20} \\** : \\** \\h* (?: \\d | (?: true | false | yes | no | none ) \\b "
    ") )"};

/* A longer refusal ends by putting the caller off, or is a gateway's error page. */
static struct builtin_pattern long_refusal = {
    "(?ix) \\b (?: try \\h again | retry \\h (?: later | in | after ) ) \\b .{0,80} \\z"
    "| <title> \\s* (?: error \\h )? [45]\\d\\d \\b"};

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
    may_refuse |= text.n <= BUILTIN_SUBJECT_MAX && builtin_matches(&long_refusal, text);
    return may_refuse ? DETECTED_DOUBT : DETECTED_NOTHING;
}

static bool is_zero(struct span number)
{
    size_t at = 0;
    while (at < number.n && strchr("-0.", number.p[at]) != NULL)
        at++;
    return at == number.n || number.p[at] == 'e' || number.p[at] == 'E';
}

/* Objects */

static const char message_names[] =
    " message msg errormessage errormsg errordescription reason detail description ";
static const char failed_states[] = " failed failure fail error errored ";
static const char error_names[] = " error errors err iserror errno errorcode errortype "
                                  "errormessage errormsg exception fault retryafter ";

/* The other members in which APIs describe an error, or the request that met it. */
static const char detail_names[] =
    " success ok object type title details hint suggestion stack traceback meta metadata timestamp"
    " jsonrpc requestid traceid request arguments params path method instance retryable "
    "documentationurl ";

/* What one walk finds in an object. */
struct survey {
    struct span message;   /* a string, or absent */
    struct span words;     /* the last string among the facts, or absent */
    bool has_error_status; /* a number from 400 to 599, as its status or code */
    bool hints_at_error;   /* it has a member such as `exception`, or its `type` is "error" */
    bool has_named_code;   /* such as "rate_limited" */
    bool opens_with_mark, has_empty_list, has_figure;
    int facts; /* all that is neither empty nor about an error: 1 for a value, 2 for more */
};

static bool is_set(struct span value)
{
    enum js_type type = js_type(value);
    return type == JS_TRUE || (type == JS_STRING && value.n > 2) || !js_is_empty(value) ||
           (type == JS_NUMBER && !is_zero(value));
}

/* A thing that has an id or a state of its own is a record, so those count double. */
static int facts_in(struct span name, struct span value)
{
    if (js_type(value) == JS_STRING && string_is_among(name, " state status "))
        return !string_is_among(value, failed_states) ? 2 : !string_is_among(value, " error ");
    return !is_set(value) ? 0 : js_type(value) >= JS_ARRAY || js_is(name, "id") ? 2 : 1;
}

static struct survey survey_of(struct span object)
{
    struct survey survey = {0};
    bool is_first = true;
    for (struct js_walk w = js_members(object); js_next(&w); is_first = false) {
        enum js_type type = js_type(w.value);
        bool is_error = string_is_among(w.name, error_names),
             is_status = error_status_of(w.name, w.value) != 0;
        survey.opens_with_mark |=
            is_first && string_is_among(w.name, " error success ok status jsonrpc ");
        survey.has_error_status |= is_status;
        survey.hints_at_error |= (is_error && is_set(w.value) && type != JS_NUMBER) ||
                                 (string_is_among(w.name, " type object status ") &&
                                  string_is_among(w.value, " error "));
        if (string_is_among(w.name, message_names)) {
            survey.message = type == JS_STRING ? w.value : survey.message;
        } else if (string_is_among(w.name, " code statuscode ") ||
                   (js_is(w.name, "status") && type == JS_NUMBER)) {
            survey.has_named_code |= type == JS_STRING && span_contains(w.value, "_");
        } else if (!is_error && !is_status && !string_is_among(w.name, detail_names)) {
            survey.facts += facts_in(w.name, w.value);
            survey.words = type == JS_STRING ? w.value : survey.words;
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
    int64_t code = 0;
    if (js_type(error) != JS_NUMBER)
        return is_set(error);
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
    int signs = survey->opens_with_mark + survey->has_empty_list + survey->has_error_status;
    int allowed = has_cause ? 1 + signs : has_flag;
    return survey->facts <= allowed ? DETECTED_FAILURE : DETECTED_DOUBT;
}

static bool is_doubtful(const struct marks *marks)
{
    return string_is_among(marks->status, failed_states) ||
           string_is_among(marks->state, failed_states) ||
           (js_type(marks->data) <= JS_NULL && !js_is_empty(marks->errors)); /* GraphQL */
}

/* An object without a mark may still be nothing but an HTTP status and its message. */
static enum detection judge_unmarked(const struct document *document, const struct survey *survey)
{
    bool has_message = survey->message.n > 0;
    if (survey->facts == 0 && survey->has_error_status &&
        (has_message || js_get(document->json, "title").n > 0)) /* the latter is RFC 9457's */
        return DETECTED_FAILURE;
    if (survey->has_error_status || is_doubtful(&document->marks) ||
        (survey->hints_at_error && survey->facts <= 2) ||
        (survey->has_named_code && has_message && survey->facts == 0))
        return DETECTED_DOUBT;
    struct buf scratch = {0};
    bool may_refuse = survey->facts <= (has_message ? 2 : 1) &&
                      detect_in_text(js_text(has_message ? survey->message : survey->words,
                                             &scratch)) != DETECTED_NOTHING;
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
