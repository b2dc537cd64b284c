#include "proxy/commands/redirect_listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "proxy/upstream/http/url.h"

enum {
    PATIENCE_MS = 10 * 60 * 1000,
    INPUT_MAX = 32 << 10,
    CONNECTIONS_MAX = 8, /* browsers open spare connections, and leave them idle */
};

enum {
    SLOT_LISTENER,
    SLOT_STDIN,
    SLOT_FIRST_CONNECTION,
    SLOTS = SLOT_FIRST_CONNECTION + CONNECTIONS_MAX
};

struct wait {
    const char *state;
    const json_t *server;
    struct pollfd fds[SLOTS];
    struct buf input[SLOTS];
    size_t accepted;
    enum redirect_verdict verdict;
    struct buf *out;
};

bool redirect_listen(struct redirect_listener *listener, const char *uri, struct buf *why)
{
    *listener = (struct redirect_listener){uri != NULL ? xstrdup(uri) : NULL, -1};
    if (uri != NULL && !(span_starts_nocase(span_of(uri), "http://") && url_is_loopback(uri)))
        return true;
    struct sockaddr_in address = {
        AF_INET, htons(uri != NULL ? url_port(uri) : 0), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int on = 1, fd = listener->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, CONNECTIONS_MAX) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0) {
        buf_printf(why, "cannot listen on 127.0.0.1:%u for the browser: %s",
                   ntohs(address.sin_port), strerror(errno));
        return false;
    }
    if (uri == NULL)
        listener->uri = xformat("http://127.0.0.1:%u/callback", ntohs(address.sin_port));
    return true;
}

void redirect_close(struct redirect_listener *listener)
{
    if (listener->fd >= 0)
        close(listener->fd);
    free(listener->uri);
    *listener = (struct redirect_listener){.fd = -1};
}

/* `line` is a request line or a pasted address, perhaps in quotes. */
static void judge(struct wait *wait, struct span line)
{
    span_cut(&line, '?');
    char *query = span_dup(line);
    query[strcspn(query, " \t\r#\"'")] = '\0';
    wait->out->n = 0;
    wait->verdict = oauth_check_redirect(span_of(query), wait->state, wait->server, wait->out);
    free(query);
}

static void drop(struct wait *wait, size_t slot)
{
    if (slot != SLOT_STDIN && wait->fds[slot].fd >= 0)
        close(wait->fds[slot].fd);
    wait->fds[slot].fd = -1;
    buf_free(&wait->input[slot]);
}

/* False at the end of the input, or past its bound. */
static bool read_more(struct wait *wait, size_t slot)
{
    struct buf *input = &wait->input[slot];
    ssize_t size = read(wait->fds[slot].fd, buf_room(input, INPUT_MAX), INPUT_MAX);
    input->n += size > 0 ? (size_t)size : 0;
    return size > 0 && input->n < INPUT_MAX;
}

static void on_pasted(struct wait *wait)
{
    bool is_open = read_more(wait, SLOT_STDIN);
    struct buf *input = &wait->input[SLOT_STDIN];
    struct span rest = buf_span(input);
    while (wait->verdict == REDIRECT_UNRELATED && rest.n > 0 &&
           (!is_open || span_contains(rest, "\n"))) {
        struct span line = span_trim(span_cut(&rest, '\n'));
        if (line.n > 0)
            judge(wait, line);
        if (line.n > 0 && wait->verdict == REDIRECT_UNRELATED)
            fputs("That is not the answer to this login. Paste the whole address, with its code "
                  "and state.\n",
                  stderr);
    }
    memmove(input->p, rest.p, rest.n);
    input->n = rest.n;
    if (!is_open)
        drop(wait, SLOT_STDIN);
}

static void on_request(struct wait *wait, size_t slot)
{
    static const char *const replies[][2] = {
        [REDIRECT_UNRELATED] = {"404 Not Found",
                                "This is not the answer to the login that is waiting."},
        [REDIRECT_REFUSED] = {"400 Bad Request", "The login failed. The terminal says why."},
        [REDIRECT_GRANTED] = {"200 OK", "You can close this page and go back to the terminal."},
    };
    bool is_open = read_more(wait, slot);
    struct span head = buf_span(&wait->input[slot]);
    if (span_contains(head, "\r\n\r\n")) {
        judge(wait, span_cut(&head, '\n'));
        const char *const *reply = replies[wait->verdict];
        dprintf(wait->fds[slot].fd,
                "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nCache-Control: no-store\r\n"
                "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                reply[0], strlen(reply[1]), reply[1]);
        is_open = false;
    }
    if (!is_open)
        drop(wait, slot);
}

/* Takes the place of the oldest connection. */
static void on_connection(struct wait *wait)
{
    size_t slot = SLOT_FIRST_CONNECTION + wait->accepted++ % CONNECTIONS_MAX;
    drop(wait, slot);
    wait->fds[slot] = (struct pollfd){
        accept4(wait->fds[SLOT_LISTENER].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), POLLIN};
}

bool redirect_await(const struct redirect_listener *listener, const char *state,
                    const json_t *server, struct buf *out)
{
    struct wait wait = {state, server, .verdict = REDIRECT_UNRELATED, .out = out};
    for (size_t slot = 0; slot < SLOTS; slot++)
        wait.fds[slot] = (struct pollfd){-1, POLLIN};
    wait.fds[SLOT_LISTENER].fd = listener->fd;
    wait.fds[SLOT_STDIN].fd = STDIN_FILENO;

    int64_t deadline_ms = sign_in_now_ms() + PATIENCE_MS, left_ms;
    while (wait.verdict == REDIRECT_UNRELATED && (left_ms = deadline_ms - sign_in_now_ms()) > 0 &&
           (listener->fd >= 0 || wait.fds[SLOT_STDIN].fd >= 0)) {
        if (poll(wait.fds, SLOTS, (int)left_ms) <= 0)
            continue;
        if (wait.fds[SLOT_STDIN].revents != 0)
            on_pasted(&wait);
        for (size_t slot = SLOT_FIRST_CONNECTION; slot < SLOTS; slot++)
            if (wait.verdict == REDIRECT_UNRELATED && wait.fds[slot].revents != 0)
                on_request(&wait, slot);
        if (wait.fds[SLOT_LISTENER].revents != 0)
            on_connection(&wait);
    }
    for (size_t slot = SLOT_STDIN; slot < SLOTS; slot++)
        drop(&wait, slot);
    if (wait.verdict == REDIRECT_UNRELATED) {
        out->n = 0;
        buf_add_string(out, "the browser did not come back, and no address was pasted");
    }
    return wait.verdict == REDIRECT_GRANTED;
}
