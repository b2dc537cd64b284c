/* `query`: one JMESPath expression over a JSON file, as the proxy would run it over an answer. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "config/file.h"
#include "proxy/commands/commands.h"
#include "query/query.h"
#include "json/json.h"

enum { OPERAND_EXPRESSION, OPERAND_FILE };

static void report(const struct query_error *error)
{
    struct buf text = {0};
    query_error_describe(&text, error);
    warnx("%s", buf_string(&text));
    buf_free(&text);
}

static void refuse_input(const char *name, struct span text, struct js_scan scan)
{
    size_t line = 1;
    for (size_t i = 0; i < scan.stop; i++)
        line += text.p[i] == '\n';
    if (span_trim(text).n == 0)
        warnx("%s is empty", name);
    else if (span_starts(text, "\xff\xfe") || span_starts(text, "\xfe\xff"))
        warnx("%s is UTF-16 (save it as UTF-8)", name);
    else if (scan.error == JS_TOO_DEEP)
        warnx("%s is nested deeper than %d", name, JS_DEPTH_MAX);
    else if (js_scan(text, JS_LENIENT, NULL).error == JS_OK)
        warnx("%s is not one JSON value: more follows after line %zu, byte %zu", name, line,
              scan.stop);
    else
        warnx("%s is not JSON: line %zu, byte %zu", name, line, scan.stop + 1);
}

/* The value in the file, which `input` holds; or absent, after a message. */
static struct span read_json(struct buf *input, const char *file)
{
    bool piped = strcmp(file, "-") == 0;
    const char *name = piped ? "standard input" : file;
    int error = piped ? file_read_fd(input, STDIN_FILENO, QUERY_INPUT_MAX)
                      : file_read(input, file, QUERY_INPUT_MAX);
    if (error == EFBIG)
        warnx("%s is larger than %zu bytes", name, QUERY_INPUT_MAX);
    else if (error != 0)
        warnx("cannot read %s: %s", name, strerror(error));
    if (error != 0)
        return SPAN_NONE;

    struct span text = span_skip_bom(buf_span(input));
    struct js_scan scan = js_parse(text, JS_STRICT, NULL);
    if (scan.error == JS_OK)
        return scan.value;
    /* NaN and invalid UTF-8 are read as in an answer, which takes a copy. */
    struct buf repaired = {0};
    scan = js_parse(text, JS_LENIENT, &repaired);
    if (scan.error != JS_OK)
        refuse_input(name, text, scan);
    buf_free(input);
    *input = repaired;
    return buf_span(input);
}

static int print_result(const struct query *query, struct span json)
{
    struct query_result result = {0};
    bool good = query_run(query, json, &result);
    if (good) {
        buf_add_char(&result.json, '\n');
        fwrite(result.json.p, 1, result.json.n, stdout); /* main() reports a write that failed */
    } else {
        report(&result.error);
    }
    if (result.hint.n > 0)
        warnx("%s", buf_string(&result.hint));
    query_result_free(&result);
    return good ? EXIT_SUCCESS : EXIT_USAGE;
}

int command_query(const struct arguments *arguments)
{
    struct query_error error;
    struct query *query = query_new(span_of(arguments->operands[OPERAND_EXPRESSION]), &error);
    if (query == NULL) {
        report(&error);
        return EXIT_USAGE;
    }
    struct buf input = {0};
    bool has_file = arguments->operand_count > OPERAND_FILE;
    struct span json = read_json(&input, has_file ? arguments->operands[OPERAND_FILE] : "-");
    int status = json.n > 0 ? print_result(query, json) : EXIT_FAILURE;
    buf_free(&input);
    query_free(query);
    return status;
}
