/*
 * Cancellation tells work to stop. Each thread runs in a scope, and the scopes form a tree: cancelling one cancels
 * those beneath it, for good. A signal cancels the root. Pool tasks and thread_start() inherit the scope of their
 * caller.
 *
 * Whoever makes a scope owns it, and keeps it until all work in it has ended. Any thread may call.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "databake/base/error.h"

/* Set the parent to cancel_current(), and zero the rest. It needs no release. */
struct cancel_scope {
	struct cancel_scope *parent;
	double deadline; /* Unless it is 0, the scope is cancelled at this clock_seconds(). */
	atomic_bool cancelled;
};

struct cancel_scope *cancel_root(void);
/* The scope of the calling thread, which starts as the root. */
struct cancel_scope *cancel_current(void);
/* Moves the calling thread to a scope, and returns the one that it has left. */
struct cancel_scope *cancel_enter(struct cancel_scope *scope);
/* This and cancel_root() are safe in a signal handler. */
void cancel_scope(struct cancel_scope *scope);

/* The following four act on the calling thread's scope. */
void cancel_request(void);
bool cancel_requested(void);
/* True while work may go on; else sets ERROR_CANCELLED. Every loop that can run long asks at least once a second. */
bool cancel_check(struct error *err);
/* Sleeps, but wakes early and fails when cancelled. */
bool cancel_sleep(double seconds, struct error *err);

/*
 * These are for clearing up after a cancellation or a failure. Until cancel_end_grace(), this thread runs in a new
 * scope with no parent, which is cancelled when a few seconds have passed.
 */
void cancel_begin_grace(void);
void cancel_end_grace(void);

/* As pthread_create(), in the caller's scope. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err);

/* Seconds on a clock that never goes back. */
double clock_seconds(void);
/* As pthread_cond_wait(), but for a limited time. False when the time ran out. */
bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);
