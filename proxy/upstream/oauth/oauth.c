#include "proxy/upstream/oauth/oauth.h"

#include <assert.h>
#include <libgen.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <uv.h>

#include "proxy/loop/backoff.h"
#include "proxy/loop/timer.h"
#include "proxy/upstream/oauth/oauth_parse.h"
#include "proxy/upstream/oauth/renewal.h"

enum {
    TICK_MS = 1000,
    BACKOFF_MAX_MS = 30 * 1000,

    /* If the upstream refuses even a new token, each call must not ask for yet another. */
    PAUSE_AFTER_DENIAL_MS = 30 * 1000,
};

enum trouble {
    TROUBLE_NONE,
    TROUBLE_NEEDS_LOGIN,
    TROUBLE_NEEDS_SCOPE, /* only some calls fail, so an accepted one does not end it */
    TROUBLE_NO_TOKEN,    /* a login would not help: the server is down, or the settings are wrong */
};

struct oauth {
    struct upstream_context *upstream;
    void (*on_login)(void *context, bool is_another_account);
    void *context;

    struct sign_in sign_in;
    struct blob *token;
    char *client_account; /* with client credentials; otherwise NULL */
    bool is_unsaved;

    enum trouble trouble;
    char *problem;
    char *renewal_problem; /* why the last renewal failed, or NULL */

    bool is_renewing;
    struct renewal renewal; /* the worker's, meanwhile */
    uv_work_t work;
    struct backoff backoff;
    uint64_t pause_until_ms;
    TAILQ_HEAD(, oauth_waiter) waiters;
    struct timer *tick;

    struct stat file;       /* as it was when it was last read; zeros if it was missing */
    uv_fs_event_t *watcher; /* of the file's directory */
};

static void set_trouble(struct oauth *oauth, enum trouble trouble, char *problem)
{
    assert((trouble == TROUBLE_NONE) == (problem == NULL));
    if (problem != NULL && trouble != oauth->trouble)
        log_warning("%s", problem);
    free(oauth->problem);
    oauth->trouble = trouble;
    oauth->problem = problem;
}

/* Takes over `fresh`. */
static void adopt(struct oauth *oauth, struct sign_in *fresh)
{
    struct sign_in *old = &oauth->sign_in;
    bool is_another_account = oauth->client_account == NULL &&
                              !span_equal(span_of(old->account), span_of(fresh->account));
    bool is_another_token = !span_equal(span_of(old->access_token), span_of(fresh->access_token));
    bool was_stuck = oauth->trouble != TROUBLE_NONE;
    sign_in_free(old);
    *old = *fresh;
    *fresh = (struct sign_in){0};
    if (is_another_token) {
        blob_unref(oauth->token);
        oauth->token = old->access_token != NULL ? blob_copy(span_of(old->access_token)) : NULL;
        oauth->pause_until_ms = 0;
        sign_in_set(&oauth->renewal_problem, NULL);
        if (oauth->trouble != TROUBLE_NEEDS_SCOPE || old->wanted_scope == NULL)
            set_trouble(oauth, TROUBLE_NONE, NULL);
    }
    if (oauth->on_login != NULL && (is_another_account || (is_another_token && was_stuck)))
        oauth->on_login(oauth->context, is_another_account);
}

/* Reads the token file again if it has been replaced. A renewal does that itself. */
static void follow_file(struct oauth *oauth)
{
    const struct upstream_config *config = &oauth->upstream->config;
    if (oauth->client_account != NULL || oauth->upstream->stopping)
        return;
    struct stat now;
    if (stat(config->oauth.token_file, &now) != 0)
        now = (struct stat){0};
    if (now.st_ino == oauth->file.st_ino && now.st_ctim.tv_sec == oauth->file.st_ctim.tv_sec &&
        now.st_ctim.tv_nsec == oauth->file.st_ctim.tv_nsec)
        return;
    oauth->file = now;
    oauth->is_unsaved = false;
    struct sign_in fresh;
    struct buf why = {0};
    if (!renewal_load_login(&fresh, config, &why))
        log_warning("%s", buf_string(&why));
    adopt(oauth, &fresh);
    buf_free(&why);
}

static void resume_waiters(struct oauth *oauth)
{
    struct oauth_waiter *waiter;
    while (!oauth->is_renewing && (waiter = TAILQ_FIRST(&oauth->waiters)) != NULL) {
        oauth_leave(oauth, waiter);
        waiter->resume(waiter);
    }
}

static void add_waiter(struct oauth *oauth, struct oauth_waiter *waiter)
{
    assert(!waiter->is_waiting);
    waiter->is_waiting = true;
    TAILQ_INSERT_TAIL(&oauth->waiters, waiter, link);
    timer_start(oauth->tick, 0); /* a login may have come since the last one */
}

void oauth_leave(struct oauth *oauth, struct oauth_waiter *waiter)
{
    if (waiter->is_waiting)
        TAILQ_REMOVE(&oauth->waiters, waiter, link);
    waiter->is_waiting = false;
}

static void run_job(uv_work_t *work)
{
    renewal_run(&CONTAINER_OF(work, struct oauth, work)->renewal);
}

static void note_failure(struct oauth *oauth, const char *problem)
{
    if (!span_is(span_of(oauth->renewal_problem), problem))
        log_warning("cannot get an access token: %s", problem);
    sign_in_set(&oauth->renewal_problem, problem);
    oauth->pause_until_ms = loop_now_ms() + backoff_failed(&oauth->backoff, BACKOFF_MAX_MS);
    if (oauth_lacks_token(oauth))
        set_trouble(oauth, TROUBLE_NO_TOKEN, xformat("cannot get an access token: %s", problem));
}

static void finish_job(uv_work_t *work, int status)
{
    (void)status;
    struct oauth *oauth = CONTAINER_OF(work, struct oauth, work);
    struct renewal done = oauth->renewal, *renewal = &done; /* a callback may start the next */
    assert(oauth->is_renewing);
    oauth->is_renewing = false;

    /* The file may have been replaced again since the job let go of it, so a login is read from
     * there, unless the job could not write it. */
    if (oauth->client_account != NULL || renewal->is_unsaved) {
        oauth->is_unsaved = renewal->is_unsaved;
        adopt(oauth, &renewal->sign_in);
    }
    follow_file(oauth);
    if (!renewal->has_succeeded) {
        note_failure(oauth, buf_string(&renewal->problem));
    } else {
        oauth->backoff = (struct backoff){0};
        if (renewal->problem.n > 0)
            log_warning("%s", buf_string(&renewal->problem));
    }
    renewal_free(renewal);
    resume_waiters(oauth);
    timer_start(oauth->tick, 0);
    upstream_context_release(oauth->upstream);
}

/* A stop waits for the job, since a new refresh token that was never saved would end the login. */
static void start_job(struct oauth *oauth, const char *missing_scope)
{
    assert(!oauth->is_renewing);
    oauth->is_renewing = true;
    oauth->renewal = (struct renewal){&oauth->upstream->config, sign_in_copy(&oauth->sign_in),
                                      oauth->is_unsaved};
    sign_in_set(&oauth->renewal.missing_scope, missing_scope);
    upstream_context_hold(oauth->upstream);
    uv_queue_work(uv_default_loop(), &oauth->work, run_job, finish_job);
}

static bool can_renew(const struct oauth *oauth)
{
    return oauth->client_account != NULL || oauth->sign_in.refresh_token != NULL;
}

static void renew(struct oauth *oauth)
{
    if (!oauth->is_renewing && can_renew(oauth) && !oauth->upstream->stopping &&
        loop_now_ms() >= oauth->pause_until_ms)
        start_job(oauth, NULL);
}

static void on_directory_change(uv_fs_event_t *watcher, const char *name, int events, int status)
{
    (void)name, (void)events, (void)status;
    follow_file(watcher->data);
}

/* The watcher makes a new login count at once. It needs a directory, which the first login makes,
 * so the tick looks at the file too. */
static void on_tick(void *context)
{
    struct oauth *oauth = context;
    follow_file(oauth);
    if (oauth->file.st_ino != 0 && !uv_is_active((uv_handle_t *)oauth->watcher)) {
        char *path = xstrdup(oauth->upstream->config.oauth.token_file);
        uv_fs_event_start(oauth->watcher, on_directory_change, dirname(path), 0);
        free(path);
    }
    int64_t left_ms = sign_in_renewal_ms(&oauth->sign_in) - sign_in_now_ms();
    if (left_ms <= 0)
        renew(oauth);
    timer_start(oauth->tick, left_ms > 0 ? (uint64_t)MIN(left_ms, TICK_MS) : TICK_MS);
    resume_waiters(oauth);
}

struct oauth *oauth_new(struct upstream_context *upstream,
                        void (*on_login)(void *context, bool is_another_account), void *context)
{
    const struct upstream_config *config = &upstream->config;
    if (config->oauth.token_file == NULL)
        return NULL;
    struct oauth *oauth = xmalloc(sizeof *oauth);
    *oauth = (struct oauth){.upstream = upstream,
                            .tick = timer_new(on_tick, oauth),
                            .watcher = xmalloc(sizeof *oauth->watcher)};
    TAILQ_INIT(&oauth->waiters);
    uv_fs_event_init(uv_default_loop(), oauth->watcher);
    oauth->watcher->data = oauth;
    if (config->oauth.grant == OAUTH_BY_CLIENT_CREDENTIALS)
        oauth->client_account = grant_client_account(config);
    follow_file(oauth);
    timer_start(oauth->tick, 0);
    oauth->on_login = on_login;
    oauth->context = context;
    return oauth;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void oauth_free(struct oauth *oauth)
{
    if (oauth == NULL)
        return;
    assert(!oauth->is_renewing && TAILQ_EMPTY(&oauth->waiters));
    uv_close((uv_handle_t *)oauth->watcher, free_handle);
    timer_free(oauth->tick);
    sign_in_free(&oauth->sign_in);
    blob_unref(oauth->token);
    free(oauth->client_account);
    free(oauth->problem);
    free(oauth->renewal_problem);
    free(oauth);
}

struct span oauth_account(const struct oauth *oauth)
{
    return span_of(oauth->client_account != NULL ? oauth->client_account : oauth->sign_in.account);
}

struct blob *oauth_token(const struct oauth *oauth)
{
    return oauth->token;
}

const char *oauth_problem(const struct oauth *oauth)
{
    return oauth->problem != NULL ? oauth->problem : "";
}

bool oauth_needs_login(const struct oauth *oauth)
{
    return oauth->client_account == NULL &&
           (oauth->trouble == TROUBLE_NEEDS_LOGIN || oauth->trouble == TROUBLE_NEEDS_SCOPE);
}

bool oauth_lacks_token(const struct oauth *oauth)
{
    return oauth->client_account != NULL && oauth->token == NULL;
}

bool oauth_wait_for_token(struct oauth *oauth, struct oauth_waiter *waiter)
{
    int64_t expires_ms = oauth->sign_in.expires_ms;
    if (!oauth_lacks_token(oauth) && (expires_ms == 0 || sign_in_now_ms() < expires_ms))
        return false;
    renew(oauth);
    if (!oauth->is_renewing && !oauth_lacks_token(oauth))
        return false;
    add_waiter(oauth, waiter);
    return true;
}

static bool is_about_scope(int status, const struct challenge *challenge)
{
    return status == 403 && span_is(span_of(challenge->error), "insufficient_scope");
}

/* The next login is another process, so the token file has to tell it what to ask for. */
static void note_missing_scope(struct oauth *oauth, const char *scope)
{
    if (oauth->is_renewing || oauth->sign_in.account == NULL || oauth->client_account != NULL)
        return;
    char *wanted = NULL;
    oauth_scope_add(&wanted, oauth->sign_in.wanted_scope);
    if (oauth_scope_add(&wanted, scope) && !oauth->upstream->stopping)
        start_job(oauth, scope);
    free(wanted);
}

void oauth_handle_denial(struct oauth *oauth, const struct blob *sent, int status,
                         struct span challenges, bool is_first_try, struct oauth_waiter *waiter)
{
    struct challenge challenge = challenge_parse(challenges);
    if (is_about_scope(status, &challenge))
        note_missing_scope(oauth, challenge.scope);
    else if (status == 401 && sent == oauth->token && is_first_try)
        renew(oauth);
    else if (status == 401 && sent == oauth->token)
        oauth->pause_until_ms = loop_now_ms() + PAUSE_AFTER_DENIAL_MS;
    add_waiter(oauth, waiter);
    challenge_free(&challenge);
}

static void explain_scope(struct oauth *oauth, const char *scope)
{
    const struct oauth_config *config = &oauth->upstream->config.oauth;
    struct buf text = {0};
    buf_printf(&text, "the sign-in lacks the scope \"%.100s\" that the upstream wants: ",
               scope != NULL ? scope : "");
    if (oauth->client_account != NULL)
        buf_add_string(&text, "add it to scope in [oauth]");
    else
        buf_printf(&text, "%srun `%s`",
                   config->scope.count > 0 ? "add it to scope in [oauth], and " : "",
                   config->login_command);
    set_trouble(oauth, TROUBLE_NEEDS_SCOPE, buf_take(&text));
}

static void explain_401(struct oauth *oauth)
{
    const char *command = oauth->upstream->config.oauth.login_command;
    if (oauth->renewal_problem != NULL && oauth->client_account != NULL)
        set_trouble(
            oauth, TROUBLE_NO_TOKEN,
            xformat("cannot renew the upstream's access token: %s", oauth->renewal_problem));
    else if (oauth->renewal_problem != NULL && can_renew(oauth))
        set_trouble(oauth, TROUBLE_NO_TOKEN,
                    xformat("cannot renew the upstream's access token: %s; if that lasts, run `%s`",
                            oauth->renewal_problem, command));
    else if (oauth->client_account != NULL)
        set_trouble(oauth, TROUBLE_NO_TOKEN,
                    xstrdup("the upstream refuses the token that the client credentials got (HTTP "
                            "status 401); check client_id and scope in [oauth]"));
    else
        set_trouble(oauth, TROUBLE_NEEDS_LOGIN,
                    xformat("the upstream needs a sign-in%s: run `%s`",
                            oauth->token != NULL ? ", since the last one is no longer valid" : "",
                            command));
}

/* A bare Bearer challenge may ask for OAuth or for a fixed key, and only discovery could tell. */
static void explain_bare_challenge(struct oauth *oauth)
{
    set_trouble(oauth, TROUBLE_NEEDS_LOGIN,
                xformat("the upstream denied access with HTTP status 401 and needs a sign-in: run "
                        "`%s`, or, if it wants a fixed key, set header or forward_header in "
                        "[upstream]",
                        oauth->upstream->config.oauth.login_command));
}

const char *oauth_explain_denial(struct oauth *oauth, int status, struct span challenges)
{
    struct challenge challenge = challenge_parse(challenges);
    bool is_oauth = oauth->token != NULL || challenge.resource_metadata != NULL ||
                    oauth->upstream->config.oauth.is_configured;
    bool is_scope = is_about_scope(status, &challenge), is_explained = true;
    if (is_scope && oauth->token != NULL)
        explain_scope(oauth, challenge.scope);
    else if (is_oauth && (is_scope || status == 401))
        explain_401(oauth);
    else if (challenge.is_bearer && status == 401)
        explain_bare_challenge(oauth);
    else
        is_explained = false;
    challenge_free(&challenge);
    return is_explained ? oauth->problem : NULL;
}

void oauth_note_accepted(struct oauth *oauth, const struct blob *sent)
{
    if (sent != NULL && sent == oauth->token && oauth->trouble != TROUBLE_NEEDS_SCOPE)
        set_trouble(oauth, TROUBLE_NONE, NULL);
}
