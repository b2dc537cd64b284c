/* The stdio transport: one message a line, to and from a child process. */
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "config/redact.h"
#include "proxy/loop/output.h"
#include "proxy/loop/timer.h"
#include "proxy/rpc/lines.h"
#include "proxy/upstream/transport/process.h"
#include "proxy/upstream/transport/transport.h"

enum {
    BACKLOG_MAX = 64 << 20,
    EXIT_WAIT_MS = 100, /* after a pipe breaks, for the exit status that explains it */
    DRAIN_READS_MAX = 32,
    RECENT_ERRORS_MAX = 8 << 10, /* holds a long traceback */
    ERROR_LINE_MAX = 64 << 10,   /* suspect_log is looked for in this much of a line */
};

struct child {
    struct transport transport;
    struct upstream_context *upstream;
    struct inbox *inbox; /* NULL once it has been told of the end, or the connection has left */
    struct process *process;
    uv_pipe_t pipes[3]; /* by the child's descriptor */
    unsigned open_pipes;
    struct output input;
    struct lines lines;
    struct buf error_line; /* the start of the current line of standard error */
    size_t error_line_size;
    bool is_line_suspect;     /* and has been counted */
    struct buf recent_errors; /* the latest whole lines */
    struct timer *broken;
};

/* More than a pipe holds: libuv reads on while it fills the buffer, and serves nobody else. */
static char read_buffer[68 << 10];

static void on_line(void *context, struct buf *line)
{
    struct child *child = context;
    if (child->inbox != NULL)
        inbox_add_text(child->inbox, 0, 0, line);
}

static void on_too_long(void *context, struct span id)
{
    struct child *child = context;
    if (child->inbox != NULL)
        inbox_add_too_long(child->inbox, id, child->lines.limit);
}

static void remember_error(struct child *child, struct span line)
{
    struct buf *recent = &child->recent_errors;
    buf_printf(recent, "%.*s\n", SPAN_ARG(line));
    if (recent->n <= RECENT_ERRORS_MAX)
        return;
    struct span newer = span_after(buf_span(recent), RECENT_ERRORS_MAX / 2);
    span_cut(&newer, '\n');
    memmove(recent->p, newer.p, newer.n);
    recent->n = newer.n;
}

/* For `check --connect`, whose log level hides what the child writes. */
static void publish_errors(struct child *child)
{
    struct buf *out = &child->upstream->last_output;
    out->n = 0;
    for (struct span rest = buf_span(&child->recent_errors); rest.n > 0; buf_add_char(out, '\n')) {
        struct span line = span_cut(&rest, '\n');
        redact(out, line, line.n >= THROTTLE_LINE_MAX, &child->upstream->config.secrets);
    }
}

static void search_error_line(struct child *child, struct span line)
{
    uint64_t before = child->transport.suspect_lines;
    if (!child->is_line_suspect && line.n > 0)
        transport_search_line(&child->transport, child->upstream, line);
    child->is_line_suspect |= child->transport.suspect_lines > before;
}

static void end_error_line(struct child *child)
{
    struct span line = buf_span(&child->error_line);
    size_t cr = span_ends(line, "\r");
    line.n -= cr;
    search_error_line(child, line);
    child->is_line_suspect = false;
    line.n = MIN(line.n, THROTTLE_LINE_MAX);
    if (span_trim(line).n > 0) {
        transport_log_line(&child->transport, &child->upstream->diagnostics, line,
                           child->error_line_size - cr);
        remember_error(child, line);
    }
    child->error_line.n = child->error_line_size = 0;
}

static void take_errors(struct child *child, struct span bytes)
{
    while (bytes.n > 0) {
        size_t available = bytes.n, room = ERROR_LINE_MAX - child->error_line.n;
        struct span piece = span_cut(&bytes, '\n');
        buf_add_bytes(&child->error_line, piece.p, piece.n < room ? piece.n : room);
        child->error_line_size += piece.n;
        if (piece.n < available)
            end_error_line(child);
    }
}

static void take(struct child *child, const uv_pipe_t *pipe, ssize_t size)
{
    struct span bytes = {read_buffer, (size_t)size};
    if (pipe == &child->pipes[STDOUT_FILENO])
        lines_feed(&child->lines, bytes);
    else
        take_errors(child, bytes);
}

static int fd_of(const uv_pipe_t *pipe)
{
    uv_os_fd_t fd = -1;
    uv_fileno((const uv_handle_t *)pipe, &fd);
    return fd;
}

/* Takes what is in the pipe now. A descendant may hold it open, so no end of file is awaited. */
static void read_pipe(struct child *child, const uv_pipe_t *pipe)
{
    ssize_t size;
    for (int reads = 0;
         reads < DRAIN_READS_MAX && (size = read(fd_of(pipe), read_buffer, sizeof read_buffer)) > 0;
         reads++)
        take(child, pipe, size);
}

/* A line counts even before its newline has come. */
static void child_read_log(struct transport *transport)
{
    struct child *child = CONTAINER_OF(transport, struct child, transport);
    read_pipe(child, &child->pipes[STDERR_FILENO]);
    search_error_line(child, buf_span(&child->error_line));
}

static void drain(struct child *child)
{
    read_pipe(child, &child->pipes[STDOUT_FILENO]);
    read_pipe(child, &child->pipes[STDERR_FILENO]);
    lines_end(&child->lines);
    end_error_line(child);
}

static void report_end(void *context, const char *how)
{
    struct child *child = context;
    drain(child);
    publish_errors(child);
    if (child->inbox != NULL)
        inbox_add_closed(child->inbox, failure_of(FAILURE_UNAVAILABLE, "the upstream %s", how));
    child->inbox = NULL;
}

static void on_broken(void *context)
{
    report_end(context, "closed its standard input or output");
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(read_buffer, sizeof read_buffer);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    (void)buffer;
    struct child *child = stream->data;
    if (size >= 0) {
        take(child, (uv_pipe_t *)stream, size);
        return;
    }
    uv_read_stop(stream);
    if ((uv_pipe_t *)stream == &child->pipes[STDOUT_FILENO])
        timer_start(child->broken, EXIT_WAIT_MS);
}

static void on_written(struct output *output, int status)
{
    struct child *child = CONTAINER_OF(output, struct child, input);
    if (status < 0 && child->inbox != NULL)
        timer_start(child->broken, EXIT_WAIT_MS);
}

static void child_send(struct transport *transport, const struct outgoing *message)
{
    struct child *child = CONTAINER_OF(transport, struct child, transport);
    if (child->inbox == NULL)
        return;
    if (output_queued(&child->input) > BACKLOG_MAX) {
        inbox_add_end(child->inbox, message->id,
                      failure_of(FAILURE_UNAVAILABLE, "the upstream is not reading its input"));
        return;
    }
    struct rope line = {0};
    rope_refer(&line, message->text->bytes, message->text);
    on_written(&child->input, output_send(&child->input, SPAN_NONE, &line, SPAN("\n")));
    rope_free(&line);
}

static bool child_is_unread(struct transport *transport)
{
    struct child *child = CONTAINER_OF(transport, struct child, transport);
    int unread = 0;
    return ioctl(fd_of(&child->pipes[STDIN_FILENO]), FIONREAD, &unread) == 0 && unread > 0;
}

static void on_pipe_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;
    if (--child->open_pipes > 0)
        return;
    upstream_context_release(child->upstream);
    lines_free(&child->lines);
    buf_free(&child->error_line);
    buf_free(&child->recent_errors);
    free(child);
}

/* The outputs stay open to the last, so that the child neither blocks on them nor gets SIGPIPE. */
static void on_gone(void *context)
{
    struct child *child = context;
    drain(child);
    timer_free(child->broken);
    uv_close((uv_handle_t *)&child->pipes[STDOUT_FILENO], on_pipe_closed);
    uv_close((uv_handle_t *)&child->pipes[STDERR_FILENO], on_pipe_closed);
}

/* Unless it closes gently, the child is dead or useless, and its successor is about to start. */
static void child_close(struct transport *transport)
{
    struct child *child = CONTAINER_OF(transport, struct child, transport);
    child->inbox = NULL;
    uv_close((uv_handle_t *)&child->pipes[STDIN_FILENO], on_pipe_closed);
    process_end(child->process, transport->closes_gently, on_gone);
}

/* Real pipes: libuv would make sockets, on which a script cannot open /dev/stderr. */
static bool make_pipes(int ours[3], int theirs[3])
{
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (uv_pipe(ends, 0, 0) < 0)
            return false;
        ours[i] = ends[i == STDIN_FILENO];
        theirs[i] = ends[i != STDIN_FILENO];
    }
    return true;
}

static void close_all(const int fds[3])
{
    for (int i = 0; i < 3 && fds[i] >= 0; i++)
        close(fds[i]);
}

static void attach(struct child *child, const int fds[3])
{
    for (int i = 0; i < 3; i++) {
        uv_pipe_init(uv_default_loop(), &child->pipes[i], false);
        uv_pipe_open(&child->pipes[i], fds[i]);
        child->pipes[i].data = child;
        child->open_pipes++;
        if (i != STDIN_FILENO)
            uv_read_start((uv_stream_t *)&child->pipes[i], on_allocate, on_read);
    }
    child->input.stream = (uv_stream_t *)&child->pipes[STDIN_FILENO];
    child->input.on_written = on_written;
    child->lines = (struct lines){child->upstream->config.max_response, on_line, on_too_long, child,
                                  .only_response_ids = true};
    child->broken = timer_new(on_broken, child);
    upstream_context_hold(child->upstream);
}

static struct transport *child_open(struct upstream_context *upstream, struct span identity,
                                    struct inbox *inbox, struct failure *failure)
{
    (void)identity;
    struct child *child = xmalloc(sizeof *child);
    *child =
        (struct child){.transport.type = &child_transport, .upstream = upstream, .inbox = inbox};
    int ours[3] = {-1, -1, -1}, theirs[3] = {-1, -1, -1};
    if (make_pipes(ours, theirs))
        child->process = process_start(upstream, theirs, report_end, child, failure);
    else
        *failure =
            failure_of(FAILURE_UNREACHABLE, "cannot start the upstream: %s", strerror(errno));
    close_all(theirs);
    if (child->process == NULL) {
        close_all(ours);
        free(child);
        return NULL;
    }
    attach(child, ours);
    return &child->transport;
}

const struct transport_type child_transport = {
    .name = "stdio",
    .open = child_open,
    .send = child_send,
    .close = child_close,
    .is_unread = child_is_unread,
    .read_log = child_read_log,
};
