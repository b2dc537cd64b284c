#include "proxy/upstream/oauth/renewal.h"

#include <unistd.h>

#include "proxy/upstream/oauth/oauth_parse.h"

bool renewal_load_login(struct sign_in *out, const struct upstream_config *config, struct buf *why)
{
    bool good = sign_in_load(out, config, why);
    if (span_starts(span_of(out->account), GRANT_CLIENT_PREFIX))
        sign_in_free(out);
    return good;
}

static void save(struct renewal *r)
{
    r->is_unsaved = !sign_in_save(&r->sign_in, r->config->oauth.token_file, &r->problem);
}

/* Takes over `stored`. Returns whether it has another access token, which needs no renewal yet. */
static bool take_stored(struct renewal *r, struct sign_in *stored)
{
    if (r->is_unsaved && stored->account != NULL && stored->issued_ms < r->sign_in.issued_ms) {
        sign_in_free(stored);
        return false;
    }
    bool is_fresh = stored->access_token != NULL &&
                    !span_is(span_of(r->sign_in.access_token), stored->access_token) &&
                    sign_in_now_ms() < sign_in_renewal_ms(stored);
    sign_in_free(&r->sign_in);
    r->sign_in = *stored;
    r->is_unsaved = false;
    return is_fresh;
}

static void renew_login(struct renewal *r)
{
    struct sign_in stored;
    if (!renewal_load_login(&stored, r->config, &r->problem))
        return;
    bool is_fresh = take_stored(r, &stored);
    r->has_succeeded = true;
    if (r->missing_scope != NULL) {
        if (r->sign_in.account != NULL &&
            oauth_scope_add(&r->sign_in.wanted_scope, r->missing_scope))
            save(r);
    } else if (!is_fresh && r->sign_in.refresh_token != NULL) {
        r->has_succeeded = grant_by_refresh(&r->sign_in, r->config, &r->problem);
        /* When the refresh token is erased, the account stays, so that its stale answers go on. So
         * does the access token: without one, an upstream could give an anonymous answer that we
         * would cache for this account. */
        if (r->has_succeeded || r->sign_in.refresh_token == NULL)
            save(r);
    }
}

/* A client can always get a new token, so it does without a file that it cannot use. */
static void renew_client(struct renewal *r, bool is_locked)
{
    struct sign_in stored;
    struct buf ignored = {0};
    char *account = grant_client_account(r->config);
    sign_in_load(&stored, r->config, &ignored);
    bool is_ours = span_is(span_of(stored.account), account);
    free(account);
    buf_free(&ignored);
    if (!is_ours)
        sign_in_free(&stored);
    if (is_ours && take_stored(r, &stored)) {
        r->has_succeeded = true;
        return;
    }
    r->problem.n = 0;
    r->has_succeeded = grant_by_client_credentials(&r->sign_in, r->config, &r->problem);
    if (r->has_succeeded && is_locked)
        save(r);
    else if (r->has_succeeded)
        r->is_unsaved = true;
}

void renewal_run(struct renewal *r)
{
    int lock = sign_in_lock(r->config->oauth.token_file, &r->problem);
    if (r->config->oauth.grant == OAUTH_BY_CLIENT_CREDENTIALS)
        renew_client(r, lock >= 0);
    else if (lock >= 0)
        renew_login(r);
    if (lock >= 0)
        close(lock);
}

void renewal_free(struct renewal *r)
{
    sign_in_free(&r->sign_in);
    free(r->missing_scope);
    buf_free(&r->problem);
}
