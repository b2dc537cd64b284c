/* `normalize`: the envelope for one response, as the proxy would make it, with no upstream. */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cache/freshness.h"
#include "config/file.h"
#include "config/value.h"
#include "normalize/view/view.h"
#include "proxy/commands/commands.h"
#include "json/json.h"

enum { OPERAND_ENDPOINT, OPERAND_FILE, OPERAND_STATUS };

struct job {
    struct rule rule;
    struct render_options view;
    int http_status;
    struct buf response;
};

static bool read_count(const char *text, uint64_t *number)
{
    struct value_input input = {.text = span_of(text)};
    bool good = setting_read(&TYPE_COUNT, &input, number);
    buf_free(&input.why);
    return good;
}

/* Lays the command line over the rule and the settings. On bad usage, `why` gains the reason. */
static bool read_options(struct job *job, const struct arguments *arguments, struct buf *why)
{
    uint64_t status = 200, max_tokens = job->rule.max_tokens;
    const char *format = arguments->format;
    job->view.format = (enum view_format)job->rule.rest_format; /* it serves scripts too */

    if (job->view.endpoint.n == 0)
        buf_add_string(why, "ENDPOINT is empty (give the name of a tool)");
    else if (arguments->operand_count > OPERAND_STATUS &&
             (!read_count(arguments->operands[OPERAND_STATUS], &status) || status < 100 ||
              status > 599))
        buf_printf(why, "STATUS: \"%s\" is not an HTTP status (try 200 or 404)",
                   arguments->operands[OPERAND_STATUS]);
    else if (arguments->max_tokens != NULL && !read_count(arguments->max_tokens, &max_tokens))
        buf_printf(why, "--max-tokens: \"%s\" is not a whole number up to %" PRIu64,
                   arguments->max_tokens, TYPE_COUNT.max);
    else if (format != NULL && !view_format_find(span_of(format), &job->view.format))
        buf_printf(why, "--format: \"%s\" is not " VIEW_FORMAT_NAMES, format);
    else if (arguments->model_type != NULL)
        model_find(span_of(arguments->model_type), &job->view.counter.model, why);

    job->http_status = (int)status;
    job->view.max_tokens = max_tokens;
    return why->n == 0;
}

static bool read_response(struct buf *out, const char *file, uint64_t limit)
{
    bool piped = strcmp(file, "-") == 0;
    int error = piped ? file_read_fd(out, STDIN_FILENO, limit) : file_read(out, file, limit);
    const char *name = piped ? "standard input" : file;
    if (error == EFBIG)
        warnx("%s is larger than max_response, %" PRIu64 " bytes (raise it in [upstream])", name,
              limit);
    else if (error != 0)
        warnx("cannot read %s: %s", name, strerror(error));
    return error == 0;
}

/* main() reports a write that failed. */
static void print(struct span text)
{
    if (text.n > 0)
        fwrite(text.p, 1, text.n, stdout);
}

static void print_view(struct span text, bool markdown)
{
    struct buf indented = {0};
    if (!markdown && isatty(STDOUT_FILENO)) {
        js_indent(&indented, text);
        text = buf_span(&indented);
    }
    print(text);
    if (!span_ends(text, "\n"))
        putchar('\n');
    buf_free(&indented);
}

static int print_envelope(struct job *job, const struct settings *settings)
{
    struct normalize_rules rules;
    struct normalized normalized;
    settings_compile_rules(&rules, settings, &job->rule, false);
    normalize_body(&normalized, buf_span(&job->response), job->http_status, &rules);
    settings_free_rules(&rules);

    struct view view = {0};
    job->view.timestamp_ms = moment_now().wall_ms;
    bool fits = view_render(&view, &normalized.answer, &job->view) == VIEW_OK;
    if (fits)
        print_view(buf_span(&view.text), job->view.format == VIEW_MARKDOWN);
    else
        warnx("max_tokens %zu is too small for this answer: the minimum is %zu",
              job->view.max_tokens, view.minimum);
    buf_free(&view.text);
    normalized_free(&normalized);
    return fits ? EXIT_SUCCESS : EXIT_USAGE;
}

int command_normalize(const struct arguments *arguments)
{
    const struct settings *settings = arguments->settings;
    const char *endpoint = arguments->operands[OPERAND_ENDPOINT];
    struct job job = {.view = {.endpoint = span_of(endpoint), .counter = settings->counter}};
    rule_resolve(&job.rule, settings->config, endpoint, false);

    int status = EXIT_SUCCESS;
    struct buf why = {0};
    if (!read_options(&job, arguments, &why)) {
        warnx("%s", buf_string(&why));
        status = EXIT_USAGE;
    } else if (!read_response(&job.response, arguments->operands[OPERAND_FILE],
                              settings->config->upstream.max_response)) {
        status = EXIT_FAILURE;
    } else if (job.rule.normalize == NORMALIZE_OFF) {
        print(buf_span(&job.response));
    } else {
        status = print_envelope(&job, settings);
    }
    buf_free(&job.response);
    buf_free(&why);
    rule_free(&job.rule);
    return status;
}
