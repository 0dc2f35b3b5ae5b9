/*
 * These are the kernel's requests that are not answered yet. Each runs in a cancellation scope of its own, so that a
 * signal to the program behind it can end it. Any thread may call.
 */
#pragma once

#include <stdint.h>

#include "databake/base/cancel.h"

/* Starts zeroed, but for the lock. */
struct fuse_calls {
	pthread_mutex_t lock;
	struct fuse_call *newest;
};

/* Moves the calling thread to the scope of a new call, beneath its own, and holds that call. */
struct fuse_call *fuse_call_enter(struct fuse_calls *calls, uint64_t unique);
/* Holds the calling thread's call once more, for an answer that another thread gives. */
struct fuse_call *fuse_call_hold(void);
/* A thread that is in the call's scope leaves it. */
void fuse_call_release(struct fuse_call *call);
/* Whether the calling thread's call has been interrupted. */
bool fuse_call_is_interrupted(void);

/* Waits a while, and then cancels the call if it is still not answered. */
void fuse_calls_interrupt(struct fuse_calls *calls, uint64_t unique);
bool fuse_calls_are_answered(struct fuse_calls *calls);
