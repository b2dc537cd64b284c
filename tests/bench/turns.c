/*
 * Preloaded into the proxy, this prints "turn: MICROSECONDS" for each long turn of its loop: the
 * CPU time of the main thread from one wait for events to the next.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { WORTH_PRINTING_US = 100 };

/* The proxy's children are not measured. */
__attribute__((constructor)) static void forget_preload(void)
{
    unsetenv("LD_PRELOAD");
}

static long long thread_cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int epoll_wait(int fd, struct epoll_event *events, int count,
                                                      int timeout)
{
    static _Thread_local long long began_us;
    long long took_us = thread_cpu_us() - began_us;
    if (took_us >= WORTH_PRINTING_US && gettid() == getpid())
        dprintf(STDERR_FILENO, "turn: %lld\n", took_us);
    began_us = thread_cpu_us();
    return epoll_pwait(fd, events, count, timeout, NULL);
}
