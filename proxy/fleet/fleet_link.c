#include "proxy/fleet/fleet_link.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/queue.h>

#include "proxy/fleet/redis_socket.h"
#include "proxy/loop/timer.h"

extern const struct span fleet_script;

enum { WORDS_MAX = 16, BUSY_COMMANDS = 4096, BUSY_BYTES = 32 << 20, OPEN_MS = 3000 };

struct command {
    fleet_reply_fn *done;
    void *context;
    uint64_t sent_ms;
    size_t size;
    STAILQ_ENTRY(command) link;
};

struct lookup {
    uv_getaddrinfo_t request;
    struct fleet_link *link; /* NULL once that is closed */
};

struct fleet_link {
    struct fleet_link_options options;
    struct lookup *lookup; /* while the host's name is being resolved */
    struct addrinfo *addresses, *next_address;
    char ip[INET6_ADDRSTRLEN];
    struct redis_socket main, subscriber;
    char *script_hash, *run_id;
    bool is_open;
    char *failure; /* why it has failed, or NULL */
    struct timer *timer;

    STAILQ_HEAD(, command) commands; /* that await their replies on `main` */
    size_t command_count, command_bytes;
};

/* Replies */

size_t reply_count(const redisReply *reply)
{
    return reply != NULL && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *reply_at(const redisReply *reply, size_t index)
{
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

struct span reply_text(const redisReply *reply)
{
    bool is_text = reply != NULL && reply->type == REDIS_REPLY_STRING;
    return is_text ? (struct span){reply->str, reply->len} : SPAN_NONE;
}

int64_t reply_number(const redisReply *reply)
{
    return reply != NULL && reply->type == REDIS_REPLY_INTEGER ? reply->integer : -1;
}

struct span word_of(char text[24], uint64_t number)
{
    return (struct span){text, (size_t)snprintf(text, 24, "%" PRIu64, number)};
}

/* Commands */

void fleet_link_fail(struct fleet_link *link, const char *why)
{
    if (link->failure != NULL)
        return;
    link->failure = xstrdup(why);
    timer_start(link->timer, 0);
}

static void finish_first(struct fleet_link *link, const redisReply *reply)
{
    struct command *command = STAILQ_FIRST(&link->commands);
    STAILQ_REMOVE_HEAD(&link->commands, link);
    link->command_count--;
    link->command_bytes -= command->size;
    if (command->done != NULL)
        command->done(command->context, reply);
    free(command);
}

/* After a failure the commands stay queued, until fleet_link_close() finishes them. */
static void on_reply(redisAsyncContext *context, void *data, void *owner)
{
    (void)context;
    const redisReply *reply = data;
    if (reply != NULL && reply->type == REDIS_REPLY_ERROR)
        fleet_link_fail(owner, reply->str);
    if (reply != NULL && ((struct fleet_link *)owner)->failure == NULL)
        finish_first(owner, reply);
}

static void send_words(struct fleet_link *link, const struct span *words, size_t count,
                       fleet_reply_fn *done, void *context)
{
    const char *starts[WORDS_MAX];
    size_t sizes[WORDS_MAX];
    struct command *command = xmalloc(sizeof *command);
    *command = (struct command){done, context, loop_now_ms()};
    for (size_t i = 0; i < count; i++) {
        starts[i] = words[i].n > 0 ? words[i].p : "";
        command->size += sizes[i] = words[i].n;
    }
    STAILQ_INSERT_TAIL(&link->commands, command, link);
    link->command_bytes += command->size;
    if (link->command_count++ == 0 && link->is_open && link->failure == NULL)
        timer_start(link->timer, FLEET_REPLY_MS);
    if (link->failure == NULL)
        redisAsyncCommandArgv(link->main.context, on_reply, link, (int)count, starts, sizes);
}

void fleet_link_run(struct fleet_link *link, const struct span *words, size_t count,
                    fleet_reply_fn *done, void *context)
{
    enum { BEFORE_EPOCH = 6 };
    struct span all[WORDS_MAX] = {SPAN("EVALSHA"), span_of(link->script_hash),
                                  SPAN("1"),       span_of(link->options.state_key),
                                  words[0],        span_of(link->options.member)};
    assert(link->is_open && BEFORE_EPOCH + count - 1 <= WORDS_MAX);
    memcpy(all + BEFORE_EPOCH, words + 1, (count - 1) * sizeof *words);
    send_words(link, all, BEFORE_EPOCH + count - 1, done, context);
}

bool fleet_link_is_busy(const struct fleet_link *link)
{
    return link->failure != NULL || link->command_count >= BUSY_COMMANDS ||
           link->command_bytes >= BUSY_BYTES;
}

/* Opening: the address, then the main connection, then the subscriber */

/* Only the error's code is kept, since the rest of it may quote the password. */
static void on_authenticated(redisAsyncContext *context, void *data, void *link)
{
    (void)context;
    const redisReply *reply = data;
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR)
        return;
    char *why = xformat("it refused the user or the password (%.*s)", (int)strcspn(reply->str, " "),
                        reply->str);
    fleet_link_fail(link, why);
    free(why);
}

static bool open_socket(struct fleet_link *link, struct redis_socket *socket)
{
    const struct shared_url *url = link->options.url;
    char *why = redis_socket_open(socket, url, link->ip);
    if (why != NULL)
        fleet_link_fail(link, why);
    else if (url->user != NULL)
        redisAsyncCommand(socket->context, on_authenticated, link, "AUTH %s %s", url->user,
                          url->password);
    else if (url->password != NULL)
        redisAsyncCommand(socket->context, on_authenticated, link, "AUTH %s", url->password);
    free(why);
    return socket->context != NULL;
}

static void on_notification(redisAsyncContext *context, void *reply, void *owner)
{
    (void)context;
    struct fleet_link *link = owner;
    if (link->failure != NULL)
        return;
    if (link->is_open && span_is(reply_text(reply_at(reply, 0)), "message")) {
        link->options.on_message(link->options.context, reply_text(reply_at(reply, 2)));
    } else if (!link->is_open && reply_number(reply_at(reply, 2)) == 2) { /* both channels */
        link->is_open = true;
        link->options.on_open(link->options.context, span_of(link->run_id));
    }
}

static void on_info(void *context, const redisReply *reply)
{
    struct fleet_link *link = context;
    for (struct span rest = reply_text(reply); rest.n > 0 && link->run_id == NULL;) {
        struct span value = span_cut(&rest, '\n');
        if (span_is(span_cut(&value, ':'), "run_id"))
            link->run_id = span_dup(span_trim(value));
    }
    if (link->run_id == NULL && reply != NULL)
        fleet_link_fail(link, "its INFO has no run_id, by which a restart would show");
}

static void on_script_loaded(void *context, const redisReply *reply)
{
    struct fleet_link *link = context;
    if (reply == NULL || !open_socket(link, &link->subscriber))
        return;
    const char *state = link->options.state_key;
    link->script_hash = span_dup(reply_text(reply));
    redisAsyncCommand(link->subscriber.context, on_notification, link,
                      "SUBSCRIBE %s:bell %s:bell:%s", state, state, link->options.member);
}

static void connect_next(struct fleet_link *link)
{
    if (link->next_address != NULL) {
        uv_ip_name(link->next_address->ai_addr, link->ip, sizeof link->ip);
        link->next_address = link->next_address->ai_next;
    }
    timer_start(link->timer, OPEN_MS);
    if (!open_socket(link, &link->main))
        return;
    unsigned db = link->options.url->db;
    if (db != 0)
        send_words(link, (struct span[]){SPAN("SELECT"), WORD_OF(db)}, 2, NULL, NULL);
    send_words(link, (struct span[]){SPAN("INFO"), SPAN("server")}, 2, on_info, link);
    send_words(link, (struct span[]){SPAN("SCRIPT"), SPAN("LOAD"), fleet_script}, 3,
               on_script_loaded, link);
}

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *addresses)
{
    struct lookup *lookup = CONTAINER_OF(request, struct lookup, request);
    struct fleet_link *link = lookup->link;
    free(lookup);
    if (link == NULL) {
        uv_freeaddrinfo(addresses);
        return;
    }
    link->lookup = NULL;
    link->addresses = link->next_address = addresses;
    if (status != 0)
        fleet_link_fail(link, uv_strerror(status));
    else if (link->failure == NULL)
        connect_next(link);
}

static void on_lost(struct redis_socket *socket, const char *why)
{
    fleet_link_fail(socket->owner, why);
}

static void disconnect(struct fleet_link *link)
{
    redis_socket_close(&link->main);
    redis_socket_close(&link->subscriber);
    while (!STAILQ_EMPTY(&link->commands))
        finish_first(link, NULL);
}

static void on_timer(void *context)
{
    struct fleet_link *link = context;
    if (link->failure == NULL && link->is_open) {
        const struct command *first = STAILQ_FIRST(&link->commands);
        if (first == NULL)
            return;
        if (loop_now_ms() - first->sent_ms < FLEET_REPLY_MS) {
            timer_start(link->timer, first->sent_ms + FLEET_REPLY_MS - loop_now_ms());
            return;
        }
    }
    if (link->lookup != NULL) /* a second lookup would take a second thread of the pool */
        return;
    fleet_link_fail(link, "it did not answer in time");
    if (link->main.has_connected || link->next_address == NULL) {
        link->options.on_failed(link->options.context, link->failure);
        return;
    }
    disconnect(link);
    free(link->failure);
    link->failure = NULL;
    connect_next(link);
}

struct fleet_link *fleet_link_open(const struct fleet_link_options *options)
{
    struct fleet_link *link = xcalloc(1, sizeof *link);
    link->options = *options;
    link->main = link->subscriber = (struct redis_socket){.on_lost = on_lost, .owner = link};
    link->timer = timer_new(on_timer, link);
    STAILQ_INIT(&link->commands);
    if (options->url->host == NULL) {
        connect_next(link);
        return link;
    }
    link->lookup = xmalloc(sizeof *link->lookup);
    link->lookup->link = link;
    int status =
        uv_getaddrinfo(uv_default_loop(), &link->lookup->request, on_resolved, options->url->host,
                       NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM});
    if (status != 0)
        on_resolved(&link->lookup->request, status, NULL);
    return link;
}

void fleet_link_close(struct fleet_link *link)
{
    fleet_link_fail(link, "closed");
    disconnect(link);
    if (link->lookup != NULL)
        link->lookup->link = NULL;
    uv_freeaddrinfo(link->addresses);
    timer_free(link->timer);
    free(link->script_hash);
    free(link->run_id);
    free(link->failure);
    free(link);
}
