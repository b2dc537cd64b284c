/* A one-shot timer on the default loop that can be freed at any moment, even from its callback. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timer;

struct timer *timer_new(void (*expired)(void *context), void *context);
void timer_start(struct timer *timer, uint64_t after_ms);
void timer_stop(struct timer *timer);
void timer_free(struct timer *timer); /* accepts NULL */

/* The loop's monotonic time, as of the start of this turn. */
uint64_t loop_now_ms(void);

/* The same clock at this very moment, for measuring how long something takes. */
uint64_t clock_now_us(void);
