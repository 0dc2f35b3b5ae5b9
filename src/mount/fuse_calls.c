#include "fuse_calls.h"

#include "databake/base/memory.h"

/*
 * The kernel reports every signal, be it only a profiler's, and few programs expect EINTR from a file. So a call that
 * is merely on its way to the registry and back is left to finish.
 */
#define GRACE_SECONDS 2.0
#define POLL_SECONDS 0.02

struct fuse_call {
	struct cancel_scope scope;
	struct fuse_calls *calls;
	uint64_t unique;
	atomic_uint holders;
	struct fuse_call *older, **link; /* The link is what points at this call. */
};

struct fuse_call *fuse_call_enter(struct fuse_calls *calls, uint64_t unique)
{
	struct fuse_call *call = NEW(struct fuse_call);

	*call = (struct fuse_call){ { cancel_current() }, calls, unique, 1, .link = &calls->newest };
	pthread_mutex_lock(&calls->lock);
	call->older = calls->newest;
	if (call->older)
		call->older->link = &call->older;
	calls->newest = call;
	pthread_mutex_unlock(&calls->lock);
	cancel_enter(&call->scope);
	return call;
}

struct fuse_call *fuse_call_hold(void)
{
	struct fuse_call *call = (struct fuse_call *)cancel_current();

	call->holders++;
	return call;
}

void fuse_call_release(struct fuse_call *call)
{
	struct fuse_calls *calls = call->calls;

	if (cancel_current() == &call->scope)
		cancel_enter(call->scope.parent);
	if (--call->holders)
		return;
	pthread_mutex_lock(&calls->lock);
	*call->link = call->older;
	if (call->older)
		call->older->link = call->link;
	pthread_mutex_unlock(&calls->lock);
	free(call);
}

bool fuse_call_is_interrupted(void)
{
	return cancel_current()->cancelled;
}

void fuse_calls_interrupt(struct fuse_calls *calls, uint64_t unique)
{
	double end = clock_seconds() + GRACE_SECONDS;
	struct error ignored;

	/* The sleep comes first, as the thread that has read the request may not have entered it yet. */
	for (bool waits = true; waits && cancel_sleep(POLL_SECONDS, &ignored);) {
		pthread_mutex_lock(&calls->lock);
		struct fuse_call *call = calls->newest;

		while (call && call->unique != unique)
			call = call->older;
		waits = call && clock_seconds() < end;
		if (call && !waits)
			cancel_scope(&call->scope);
		pthread_mutex_unlock(&calls->lock);
	}
}

bool fuse_calls_are_answered(struct fuse_calls *calls)
{
	pthread_mutex_lock(&calls->lock);
	bool answered = !calls->newest;

	pthread_mutex_unlock(&calls->lock);
	return answered;
}
