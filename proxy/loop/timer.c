#include "proxy/loop/timer.h"

#include <uv.h>

#include "base/alloc.h"

struct timer {
    uv_timer_t handle;
    void (*expired)(void *context);
};

static void on_expired(uv_timer_t *handle)
{
    CONTAINER_OF(handle, struct timer, handle)->expired(handle->data);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct timer, handle));
}

struct timer *timer_new(void (*expired)(void *context), void *context)
{
    struct timer *timer = xmalloc(sizeof *timer);
    uv_timer_init(uv_default_loop(), &timer->handle);
    timer->handle.data = context;
    timer->expired = expired;
    return timer;
}

void timer_start(struct timer *timer, uint64_t after_ms)
{
    uv_timer_start(&timer->handle, on_expired, after_ms, 0);
}

void timer_stop(struct timer *timer)
{
    uv_timer_stop(&timer->handle);
}

void timer_free(struct timer *timer)
{
    if (timer != NULL)
        uv_close((uv_handle_t *)&timer->handle, on_closed);
}

uint64_t loop_now_ms(void)
{
    return uv_now(uv_default_loop());
}

uint64_t clock_now_us(void)
{
    return uv_hrtime() / 1000;
}
