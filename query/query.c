#include "query/query.h"

#include "query/evaluate.h"
#include "query/parser.h"

struct query {
    struct syntax_tree tree;
};

struct query *query_new(struct span text, struct query_error *error)
{
    return query_new_with(text, SPAN_NONE, error);
}

struct query *query_new_with(struct span text, struct span variables, struct query_error *error)
{
    *error = (struct query_error){0};
    struct query *query = xcalloc(1, sizeof *query);
    if (parser_parse(&query->tree, text, variables, error))
        return query;
    query_free(query);
    return NULL;
}

void query_free(struct query *query)
{
    if (query != NULL)
        parser_free_tree(&query->tree);
    free(query);
}

bool query_check(struct span text, struct buf *why)
{
    struct query_error error;
    query_free(query_new(text, &error));
    if (error.kind != QUERY_OK && why != NULL)
        query_error_describe(why, &error);
    return error.kind == QUERY_OK;
}

bool query_run(const struct query *query, struct span json, struct query_result *result)
{
    if (json.n > QUERY_INPUT_MAX) {
        query_error_set(&result->error, QUERY_LIMIT, 1, "the input is larger than %zu bytes",
                        QUERY_INPUT_MAX);
        return false;
    }
    struct evaluation e;
    evaluation_start(&e, json, &result->error);
    struct value value = evaluate_tree(&e, &query->tree, &result->hint);
    value_write(&e, &result->json, value);
    evaluation_end(&e);
    if (result->error.kind != QUERY_OK)
        buf_free(&result->json);
    return result->error.kind == QUERY_OK;
}
