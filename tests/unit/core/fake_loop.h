/* Implements timer.h, work.h and moment_now() on a clock that only the test moves. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Runs one job that work_run() has queued. False if there is none. */
bool fake_run_job(void);

/* Moves the clock, and runs each timer at its time. */
void fake_advance(uint64_t ms);

/* The timers that have not been freed. */
unsigned fake_timer_count(void);
