/* The one flag that stops all work: a signal raises it, or a build whose first job has failed. Any thread may call. */
#pragma once

#include <pthread.h>

#include "databake/base/error.h"

/* Safe in a signal handler. */
void cancel_request(void);
bool cancel_requested(void);
/* True while work may go on; else sets ERROR_CANCELLED. Every loop that can run long asks at least once a second. */
bool cancel_check(struct error *err);
/* Sleeps, but wakes early and fails when cancelled. */
bool cancel_sleep(double seconds, struct error *err);

/*
 * For clearing up after the flag was raised, or after a failure. Until cancel_end_grace(), this thread alone ignores
 * the flag, and is cancelled when a few seconds have passed.
 */
void cancel_begin_grace(void);
bool cancel_in_grace(void);
void cancel_end_grace(void);

/* Seconds on a clock that never goes back. */
double clock_seconds(void);
/* As pthread_cond_wait(), but for a limited time. False when the time ran out. */
bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);
