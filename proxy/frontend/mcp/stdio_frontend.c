/* MCP on standard input and output. */
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "proxy/frontend/mcp/channel.h"
#include "proxy/frontend/mcp/mcp.h"
#include "proxy/frontend/mcp/mcp_response.h"
#include "proxy/loop/output.h"
#include "proxy/rpc/lines.h"

enum {
    BACKLOG_HIGH = 1 << 20,        /* no further input is read while more than this is unsent */
    EVENTS_BACKLOG_MAX = 16 << 20, /* notifications beyond this are dropped */
};

struct stdio_frontend {
    struct channel channel;
    struct lines lines;
    struct output output;
    uv_pipe_t out;
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_pipe_t pipe;
        uv_idle_t file; /* a file is always ready, and epoll refuses to watch it */
    } in;
    int flags[2]; /* as we found them: a terminal's are shared with the shell */
    unsigned open_handles;
    struct span unread; /* of `buffer` */
    bool has_eof, has_ended, is_broken;
    void (*on_end)(void *context);
    void *context;
    char buffer[64 << 10];
};

static void set_reading(struct stdio_frontend *frontend);

/* Messages are served in order, so none is taken up while an earlier one is in the worker pool. */
static bool is_parsing(const struct stdio_frontend *frontend)
{
    return !LIST_EMPTY(&frontend->channel.parsing);
}

static void end_input(struct stdio_frontend *frontend)
{
    if (frontend->has_ended)
        return;
    frontend->has_ended = true;
    set_reading(frontend);
    frontend->on_end(frontend->context);
}

/* Output */

static void on_written(struct output *output, int status)
{
    struct stdio_frontend *frontend = CONTAINER_OF(output, struct stdio_frontend, output);
    if (status < 0 && !frontend->is_broken) {
        log_info("standard output is closed: %s", uv_strerror(status));
        frontend->is_broken = true;
        end_input(frontend);
    }
    set_reading(frontend);
}

static void write_line(struct stdio_frontend *frontend, const struct rope *message)
{
    if (!frontend->is_broken)
        on_written(&frontend->output,
                   output_send(&frontend->output, SPAN_NONE, message, SPAN("\n")));
}

static bool send_event(struct channel *channel, const struct rope *message)
{
    struct stdio_frontend *frontend = CONTAINER_OF(channel, struct stdio_frontend, channel);
    if (frontend->output.copied > EVENTS_BACKLOG_MAX)
        return false;
    write_line(frontend, message);
    return true;
}

static void finish(struct channel *channel, const struct rope *response,
                   const struct response_info *info)
{
    (void)info;
    if (response != NULL)
        write_line(CONTAINER_OF(channel, struct stdio_frontend, channel), response);
}

static void end(struct channel *channel)
{
    end_input(CONTAINER_OF(channel, struct stdio_frontend, channel));
}

/* Input */

static void on_line(void *context, struct buf *line)
{
    struct stdio_frontend *frontend = context;
    if (span_trim(buf_span(line)).n == 0)
        return;
    struct blob *text = blob_take(line);
    receive(&frontend->channel, text);
    blob_unref(text);
}

static void on_too_long(void *context, struct span id)
{
    struct rope response = {0};
    response_write_error(&response, id, RPC_INVALID_REQUEST,
                         SPAN("the message is larger than max_request allows"), SPAN_NONE);
    write_line(context, &response);
    rope_free(&response);
}

static void feed_lines(struct channel *channel)
{
    struct stdio_frontend *frontend = CONTAINER_OF(channel, struct stdio_frontend, channel);
    while (frontend->unread.n > 0 && !is_parsing(frontend)) {
        struct span line = frontend->unread;
        span_cut(&frontend->unread, '\n');
        line.n -= frontend->unread.n;
        lines_feed(&frontend->lines, line);
    }
    if (frontend->has_eof && !is_parsing(frontend))
        end_input(frontend);
    set_reading(frontend);
}

static void take_input(struct stdio_frontend *frontend, ssize_t n)
{
    frontend->lines.limit = frontend->channel.mcp->core->settings->config->server.max_request;
    frontend->unread = (struct span){frontend->buffer, n > 0 ? (size_t)n : 0};
    frontend->has_eof = n < 0;
    if (frontend->has_eof)
        lines_end(&frontend->lines);
    feed_lines(&frontend->channel);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct stdio_frontend *frontend = handle->data;
    *buffer = uv_buf_init(frontend->buffer, sizeof frontend->buffer);
}

static void on_read(uv_stream_t *stream, ssize_t n, const uv_buf_t *buffer)
{
    (void)buffer;
    take_input(stream->data, n);
}

static void on_file_ready(uv_idle_t *handle)
{
    struct stdio_frontend *frontend = handle->data;
    ssize_t n = read(STDIN_FILENO, frontend->buffer, sizeof frontend->buffer);
    take_input(frontend, n > 0 ? n : UV_EOF);
}

static void set_reading(struct stdio_frontend *frontend)
{
    bool reads = !frontend->has_ended && !frontend->has_eof && !is_parsing(frontend) &&
                 output_queued(&frontend->output) <= BACKLOG_HIGH;
    if (frontend->in.handle.type == UV_IDLE && reads)
        uv_idle_start(&frontend->in.file, on_file_ready);
    else if (frontend->in.handle.type == UV_IDLE)
        uv_idle_stop(&frontend->in.file);
    else if (reads)
        uv_read_start(&frontend->in.stream, on_alloc, on_read);
    else
        uv_read_stop(&frontend->in.stream);
}

struct stdio_frontend *stdio_frontend_open(struct mcp *mcp, void (*on_end)(void *context),
                                           void *context)
{
    struct stdio_frontend *frontend = xcalloc(1, sizeof *frontend);
    frontend->on_end = on_end;
    frontend->context = context;
    frontend->channel = (struct channel){
        .send = send_event, .finish = finish, .end = end, .mcp = mcp, .on_parsed = feed_lines};
    channel_open(&frontend->channel);
    frontend->lines =
        (struct lines){.on_line = on_line, .on_too_long = on_too_long, .context = frontend};
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        frontend->flags[fd] = fcntl(fd, F_GETFL);

    uv_loop_t *loop = uv_default_loop();
    uv_pipe_init(loop, &frontend->out, false);
    uv_pipe_open(&frontend->out, STDOUT_FILENO);
    frontend->output =
        (struct output){.stream = (uv_stream_t *)&frontend->out, .on_written = on_written};
    uv_handle_type kind = uv_guess_handle(STDIN_FILENO);
    if (kind == UV_FILE || kind == UV_UNKNOWN_HANDLE) {
        uv_idle_init(loop, &frontend->in.file);
    } else {
        uv_pipe_init(loop, &frontend->in.pipe, false);
        uv_pipe_open(&frontend->in.pipe, STDIN_FILENO);
    }
    frontend->out.data = frontend->in.handle.data = frontend;
    frontend->open_handles = 2;
    set_reading(frontend);
    return frontend;
}

bool stdio_frontend_is_flushed(const struct stdio_frontend *frontend)
{
    return frontend->is_broken || (output_queued(&frontend->output) == 0 && !is_parsing(frontend));
}

static void on_closed(uv_handle_t *handle)
{
    struct stdio_frontend *frontend = handle->data;
    if (--frontend->open_handles == 0)
        free(frontend);
}

void stdio_frontend_close(struct stdio_frontend *frontend)
{
    frontend->has_ended = frontend->is_broken = true;
    receive_close(&frontend->channel);
    lines_free(&frontend->lines);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        fcntl(fd, F_SETFL, frontend->flags[fd]);
    uv_close(&frontend->in.handle, on_closed);
    uv_close((uv_handle_t *)&frontend->out, on_closed);
}
