/*
 * The least that a libuv server can do: `floor PORT FILE` answers every request on loopback with
 * the bytes of FILE. It parses nothing, and takes a read with a blank line for a request, which
 * holds for clients that write each head at once and wait for the reply.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "base/alloc.h"

static uv_buf_t reply;

static void on_closed(uv_handle_t *client)
{
    free(client);
}

static void on_written(uv_write_t *request, int status)
{
    (void)status;
    free(request);
}

static void send_reply(uv_stream_t *client)
{
    int sent = uv_try_write(client, &reply, 1);
    size_t taken = sent > 0 ? (size_t)sent : 0;
    if (taken == reply.len)
        return;
    uv_buf_t rest = uv_buf_init(reply.base + taken, reply.len - taken);
    uv_write_t *request = xmalloc(sizeof *request);
    if (uv_write(request, client, &rest, 1, on_written) < 0)
        free(request);
}

static void on_alloc(uv_handle_t *client, size_t suggested, uv_buf_t *buf)
{
    static char input[65536];
    (void)client;
    (void)suggested;
    *buf = uv_buf_init(input, sizeof input);
}

static void on_read(uv_stream_t *client, ssize_t length, const uv_buf_t *buf)
{
    if (length < 0)
        uv_close((uv_handle_t *)client, on_closed);
    else if (memmem(buf->base, length, "\r\n\r\n", 4) != NULL)
        send_reply(client);
}

static void on_connection(uv_stream_t *server, int status)
{
    if (status < 0)
        return;
    uv_tcp_t *client = xmalloc(sizeof *client);
    uv_tcp_init(server->loop, client);
    uv_accept(server, (uv_stream_t *)client);
    uv_tcp_nodelay(client, 1);
    uv_read_start((uv_stream_t *)client, on_alloc, on_read);
}

static int load_reply(const char *path)
{
    struct stat file;
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &file) < 0)
        return -1;
    reply = uv_buf_init(xmalloc(file.st_size), file.st_size);
    ssize_t length = read(fd, reply.base, reply.len);
    close(fd);
    return length == file.st_size ? 0 : -1;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: floor PORT FILE\n", stderr);
        return 2;
    }
    if (load_reply(argv[2]) < 0) {
        perror(argv[2]);
        return 1;
    }
    signal(SIGPIPE, SIG_IGN);

    uv_tcp_t server;
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", (int)strtol(argv[1], NULL, 10), &address);
    uv_tcp_init(uv_default_loop(), &server);
    int rc = uv_tcp_bind(&server, (struct sockaddr *)&address, 0);
    if (rc == 0)
        rc = uv_listen((uv_stream_t *)&server, SOMAXCONN, on_connection);
    if (rc < 0) {
        fprintf(stderr, "floor: port %s: %s\n", argv[1], uv_strerror(rc));
        return 1;
    }
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
