#include "proxy/upstream/session/roots.h"

#include <sodium.h>

#include "proxy/loop/timer.h"
#include "json/json.h"

/* Servers check new roots on disk before they use them, and meanwhile answer by the old ones. */
enum { APPLY_MS = 100 };

void roots_unsettle(struct roots *roots, bool is_request)
{
    roots->was_asked |= is_request;
    roots->is_in_key = roots->was_asked;
    randombytes_buf(&roots->key, sizeof roots->key);
}

bool roots_forget(struct roots *roots)
{
    bool had_any = roots->was_given;
    *roots = (struct roots){.was_asked = had_any};
    roots_unsettle(roots, false);
    return had_any;
}

void roots_settle(struct roots *roots, struct span result)
{
    if (result.n == 0) {
        roots->is_in_key = roots->was_given;
        return;
    }
    struct buf canonical = {0}, duplicate = {0};
    struct span list = js_parse(js_get(result, "roots"), JS_STRICT, NULL).value;
    bool is_sound = list.n > 0 && js_canonical(&canonical, list, NULL, 0, &duplicate);
    roots->key = KEY_OF(is_sound ? buf_span(&canonical) : result);
    if (memcmp(&roots->key, &roots->given, sizeof roots->key) != 0)
        roots->apply_ms = loop_now_ms() + APPLY_MS;
    roots->given = roots->key;
    roots->is_in_key = roots->was_given = true;
    buf_free(&canonical);
    buf_free(&duplicate);
}
