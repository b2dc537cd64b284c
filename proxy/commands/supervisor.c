#include "proxy/commands/supervisor.h"

#include "base/buf.h"

#if HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define sd_notify(unset, state) ((void)(state))
#define sd_watchdog_enabled(unset, us) 0
#define sd_listen_fds(unset) 0
#endif

void supervisor_notify(const char *format, ...)
{
    struct buf state = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&state, format, args);
    va_end(args);
    sd_notify(0, buf_string(&state));
    buf_free(&state);
}

uint64_t supervisor_watchdog_ms(void)
{
    uint64_t us = 0;
    return sd_watchdog_enabled(0, &us) > 0 ? us / 1000 : 0;
}

int supervisor_socket_count(void)
{
    int count = sd_listen_fds(0);
    return count > 0 ? count : 0;
}
