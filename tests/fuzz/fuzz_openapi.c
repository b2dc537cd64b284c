/* OpenAPI in both directions: a bridge's document as a list of tools, and a list of tools as our
 * own document. Each gives strict JSON. */
#include <assert.h>

#include "proxy/frontend/rest/openapi.h"
#include "proxy/upstream/transport/openapi_import.h"
#include "tests/fuzz/fuzz.h"

enum { TOOLS_MAX = 1 << 16 };

static bool is_json(const struct buf *text)
{
    return js_parse(buf_span(text), JS_ANY_DEPTH, NULL).error == JS_OK;
}

static bool accept_any(const char *value, struct buf *why)
{
    (void)value;
    (void)why;
    return true;
}

static void try_export(struct span tools)
{
    static const struct config_checks checks = {accept_any, accept_any, accept_any, accept_any};
    char *const environment[] = {"HOME=/home/u", NULL};
    struct buf errors = {0}, document = {0};
    struct config *config =
        config_parse(SPAN("[upstream]\ncommand = server\n[endpoint a]\nttl = 1m\npath = /b/c\n"),
                     &(struct config_flags){.file = "f"}, environment, &checks, &errors);
    assert(config != NULL);
    openapi_write(&document, &(struct openapi_source){config, SPAN(""), SPAN("title"), tools});
    assert(is_json(&document));
    config_free(config);
    buf_free(&errors);
    buf_free(&document);
}

static void try_import(struct span text)
{
    struct operations operations = {0};
    if (!operations_read(&operations, text, TOOLS_MAX))
        return;
    assert(is_json(&operations.discovery) && is_json(&operations.tools));
    struct span tools = js_get(buf_span(&operations.tools), "tools");
    for (struct js_walk tool = js_elements(tools); js_next(&tool);)
        assert(operations_path(&operations, js_get(tool.value, "name")) != NULL);
    try_export(tools);
    operations_free(&operations);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    try_import(text);

    struct buf tools = {0};
    js_parse(text, JS_LENIENT, &tools);
    if (js_type(buf_span(&tools)) == JS_ARRAY)
        try_export(buf_span(&tools));
    buf_free(&tools);
    return 0;
}
