#include "proxy/faces/mcp/stdio_face.h"

#include <fcntl.h>
#include <unistd.h>

#include "proxy/faces/mcp/receive.h"
#include "proxy/faces/mcp/response.h"
#include "proxy/loop/log.h"
#include "proxy/loop/output.h"
#include "proxy/rpc/lines.h"

enum {
    BACKLOG_HIGH = 1 << 20,        /* no further input is read while more than this is unsent */
    EVENTS_BACKLOG_MAX = 16 << 20, /* notifications beyond this are dropped */
};

struct stdio_face {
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
    bool has_ended, is_broken;
    void (*on_end)(void *context);
    void *context;
    char buffer[64 << 10];
};

static void set_reading(struct stdio_face *face);

static void end_input(struct stdio_face *face)
{
    if (face->has_ended)
        return;
    face->has_ended = true;
    set_reading(face);
    face->on_end(face->context);
}

/* Output */

static void on_written(struct output *output, int status)
{
    struct stdio_face *face = CONTAINER_OF(output, struct stdio_face, output);
    if (status < 0 && !face->is_broken) {
        log_info("standard output is closed: %s", uv_strerror(status));
        face->is_broken = true;
        end_input(face);
    }
    set_reading(face);
}

static void write_line(struct stdio_face *face, const struct rope *message)
{
    if (!face->is_broken)
        on_written(&face->output, output_send(&face->output, SPAN_NONE, message, SPAN("\n")));
}

static bool send_event(struct channel *channel, const struct rope *message)
{
    struct stdio_face *face = CONTAINER_OF(channel, struct stdio_face, channel);
    if (face->output.copied > EVENTS_BACKLOG_MAX)
        return false;
    write_line(face, message);
    return true;
}

static void finish(struct channel *channel, const struct rope *response,
                   const struct ending *ending)
{
    (void)ending;
    if (response != NULL)
        write_line(CONTAINER_OF(channel, struct stdio_face, channel), response);
}

static void end(struct channel *channel)
{
    end_input(CONTAINER_OF(channel, struct stdio_face, channel));
}

/* Input */

static void on_line(void *context, struct buf *line)
{
    struct stdio_face *face = context;
    if (span_trim(buf_span(line)).n == 0)
        return;
    struct blob *text = blob_take(line);
    receive(&face->channel, text);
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

static void take_input(struct stdio_face *face, ssize_t n)
{
    face->lines.limit = face->channel.mcp->core->settings->config->server.max_request;
    if (n >= 0) {
        lines_feed(&face->lines, (struct span){face->buffer, (size_t)n});
    } else {
        lines_end(&face->lines);
        end_input(face);
    }
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct stdio_face *face = handle->data;
    *buffer = uv_buf_init(face->buffer, sizeof face->buffer);
}

static void on_read(uv_stream_t *stream, ssize_t n, const uv_buf_t *buffer)
{
    (void)buffer;
    take_input(stream->data, n);
}

static void on_file_ready(uv_idle_t *handle)
{
    struct stdio_face *face = handle->data;
    ssize_t n = read(STDIN_FILENO, face->buffer, sizeof face->buffer);
    take_input(face, n > 0 ? n : UV_EOF);
}

static void set_reading(struct stdio_face *face)
{
    bool reads = !face->has_ended && output_queued(&face->output) <= BACKLOG_HIGH;
    if (face->in.handle.type == UV_IDLE && reads)
        uv_idle_start(&face->in.file, on_file_ready);
    else if (face->in.handle.type == UV_IDLE)
        uv_idle_stop(&face->in.file);
    else if (reads)
        uv_read_start(&face->in.stream, on_alloc, on_read);
    else
        uv_read_stop(&face->in.stream);
}

struct stdio_face *stdio_face_open(struct mcp *mcp, void (*on_end)(void *context), void *context)
{
    struct stdio_face *face = xcalloc(1, sizeof *face);
    face->on_end = on_end;
    face->context = context;
    face->channel = (struct channel){.send = send_event, .finish = finish, .end = end, .mcp = mcp};
    channel_open(&face->channel);
    face->lines = (struct lines){.on_line = on_line, .on_too_long = on_too_long, .context = face};
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        face->flags[fd] = fcntl(fd, F_GETFL);

    uv_loop_t *loop = uv_default_loop();
    uv_pipe_init(loop, &face->out, false);
    uv_pipe_open(&face->out, STDOUT_FILENO);
    face->output = (struct output){.stream = (uv_stream_t *)&face->out, .on_written = on_written};
    uv_handle_type kind = uv_guess_handle(STDIN_FILENO);
    if (kind == UV_FILE || kind == UV_UNKNOWN_HANDLE) {
        uv_idle_init(loop, &face->in.file);
    } else {
        uv_pipe_init(loop, &face->in.pipe, false);
        uv_pipe_open(&face->in.pipe, STDIN_FILENO);
    }
    face->out.data = face->in.handle.data = face;
    face->open_handles = 2;
    set_reading(face);
    return face;
}

bool stdio_face_is_flushed(const struct stdio_face *face)
{
    return face->is_broken || output_queued(&face->output) == 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct stdio_face *face = handle->data;
    if (--face->open_handles == 0)
        free(face);
}

void stdio_face_close(struct stdio_face *face)
{
    face->has_ended = face->is_broken = true;
    channel_close(&face->channel);
    lines_free(&face->lines);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        fcntl(fd, F_SETFL, face->flags[fd]);
    uv_close(&face->in.handle, on_closed);
    uv_close((uv_handle_t *)&face->out, on_closed);
}
