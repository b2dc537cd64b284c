/* Any settings that can be read stay readable when edited, and unwrapping undoes wrapping. */
#include <assert.h>

#include "proxy/commands/wrap/client_settings.h"
#include "tests/fuzz/fuzz.h"

/* Replaces the text with its edited form, and returns how many entries were wrapped before. */
static size_t change(struct buf *text, typeof(server_entry_wrap) *edit, char *flag)
{
    struct wrapper wrapper = {"/bin/ergo-mcp-proxy", {&flag, flag != NULL}};
    struct client_settings list;
    struct buf out = {0};
    bool is_valid = client_settings_parse(&list, buf_span(text));
    assert(is_valid);
    size_t wrapped = 0;
    for (size_t i = 0; i < list.count; i++) {
        wrapped += server_entry_is_wrapped(list.items[i].value, &wrapper);
        edit(&list.doc, list.items[i].value, &wrapper);
        server_entry_describe(&out, list.items[i].value);
    }
    out.n = 0;
    jsonc_write(&list.doc, &out);
    client_settings_free(&list);
    buf_free(text);
    *text = out;
    return wrapped;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span original = {(const char *)data, size};
    struct buf text = {0};
    struct jsonc doc;
    bool is_valid = jsonc_read(&doc, original, &text);
    jsonc_free(&doc);
    assert(is_valid == (text.n == 0));
    if (is_valid) {
        buf_add(&text, original);
        size_t by_hand = change(&text, server_entry_wrap, NULL);
        change(&text, server_entry_wrap, "--no-cache");
        change(&text, server_entry_unwrap, NULL);
        assert(by_hand > 0 || span_equal(buf_span(&text), original));

        text.n = 0;
        buf_add(&text, original);
        change(&text, server_entry_unwrap, NULL);
        change(&text, server_entry_unwrap, NULL);
    }
    buf_free(&text);
    return 0;
}
