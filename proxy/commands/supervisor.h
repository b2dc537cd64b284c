/* What we say to systemd, and get from it. Outside a service, or built without libsystemd, nothing.
 */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

/* Sends assignments such as "READY=1". */
PRINTF(1) void supervisor_notify(const char *format, ...);

/* How often the watchdog has to hear from us, or 0. */
uint64_t supervisor_watchdog_ms(void);

/* The listening sockets that were passed, which are numbered from SUPERVISOR_FIRST_SOCKET. */
int supervisor_socket_count(void);
#define SUPERVISOR_FIRST_SOCKET 3
