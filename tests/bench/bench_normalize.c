/*
 * The normalizer against jansson, which parses and dumps a JSON document of the same size, and
 * against itself on ten times the input. Each figure is the least CPU time of several runs.
 */
#include <jansson.h>
#include <stdio.h>
#include <time.h>

#include "normalize/normalize.h"

#define SMALL 400000
#define LARGE (10 * SMALL)
#define RUNS 7
#define GROWTH_MAX 12.0

struct work {
    const char *name;
    void (*add)(struct buf *out, unsigned i); /* adds the part number i */
    const char *end;
    double goal; /* times as fast as jansson, or 0 */
};

static void add_json(struct buf *out, unsigned i)
{
    buf_printf(
        out,
        "%s\n    {\n      \"id\": \"%064x\",\n      \"value\": %u,\n      \"share\": 0.%04u,\n"
        "      \"spent\": false,\n      \"assets\": [{\"name\": \"Token %u\", \"amount\": 5}]\n"
        "    }",
        i == 0 ? "{\n  \"boxes\": [" : ",", i * 2654435761U, i * 977, i % 9973, i);
}

static void add_markdown(struct buf *out, unsigned i)
{
    buf_printf(
        out,
        "## Box %u\n\n- **ID:** `%064x`\n- **Value:** %u,%03u.25 ERG\n\nTokens:\n"
        "1. Name: Token %u\n   Amount: 5\n\nHeld since the last block.\n\n"
        "| Rank | Holder | Share |\n|---|---|---|\n| 1 | pool | 62.5%% |\n| 2 | dex | 7%% |\n\n",
        i, i * 2654435761U, i % 999 + 1, i % 1000, i);
}

static void add_repeated_key(struct buf *out, unsigned i)
{
    buf_printf(out, "Key: %u\n", i % 10);
}

static void add_wide_table(struct buf *out, unsigned i)
{
    enum { COLUMNS = 5000 };
    if (i < COLUMNS)
        buf_printf(out, "| c%u ", i);
    else
        buf_add_string(out, i < 2 * COLUMNS ? "|-" : "| 12 ");
    buf_add_string(out, i % COLUMNS == COLUMNS - 1 ? "|\n" : "");
}

static void add_deep_list(struct buf *out, unsigned i)
{
    buf_printf(out, "%*s- item\n", (int)(i % 100 * 2), "");
}

static void add_bracket(struct buf *out, unsigned i)
{
    buf_add_string(out, i == 0 ? "# Brackets\n" : "[\n\n");
}

static const struct work works[] = {
    {"JSON", add_json, "\n  ]\n}", 5},          {"Markdown", add_markdown, "", 0.5},
    {"one key repeated", add_repeated_key, ""}, {"5,000 columns", add_wide_table, ""},
    {"deep lists", add_deep_list, ""},          {"a bracket on each line", add_bracket, ""},
};

static void run_ours(struct span text)
{
    struct normalized normalized;
    normalize_body(&normalized, text, 200, &(struct normalize_rules){.detect_errors = true});
    normalized_free(&normalized);
}

static void run_jansson(struct span text)
{
    json_t *tree = json_loadb(text.p, text.n, 0, NULL);
    if (tree == NULL)
        abort();
    free(json_dumps(tree, JSON_COMPACT));
    json_decref(tree);
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double ns_per_byte(void (*run)(struct span), const struct work *work, size_t size)
{
    struct buf text = {0};
    for (unsigned i = 0; text.n < size; i++)
        work->add(&text, i);
    buf_add_string(&text, work->end);
    double least = 0;
    for (int i = 0; i < RUNS; i++) {
        double start = cpu_ns();
        run(buf_span(&text));
        double spent = (cpu_ns() - start) / (double)text.n;
        least = i == 0 || spent < least ? spent : least;
    }
    buf_free(&text);
    return least;
}

int main(void)
{
    double jansson = ns_per_byte(run_jansson, &works[0], LARGE);
    printf(
        "| 4 MB of | MB/s | Times as fast as jansson (%.0f MB/s) | Time against 0.4 MB | Goal |\n"
        "|---|--:|--:|--:|---|\n",
        1e3 / jansson);
    for (const struct work *work = works; work < works + COUNT(works); work++) {
        double small = ns_per_byte(run_ours, work, SMALL);
        double large = ns_per_byte(run_ours, work, LARGE);
        double speed = jansson / large, growth = 10 * large / small;
        printf("| %s | %.0f | %.1f | %.1f | %s |\n", work->name, 1e3 / large, speed, growth,
               speed >= work->goal && growth <= GROWTH_MAX ? "met" : "missed");
    }
    return 0;
}
