#include "databake/base/cancel.h"

#include <errno.h>
#include <time.h>

#include "databake/base/memory.h"

#define NAP_SECONDS 0.05
/* Well within the 30 s that Kubernetes and Slurm leave between their two signals. */
#define GRACE_SECONDS 10

static struct cancel_scope root;
static _Thread_local struct cancel_scope *current = &root;
static _Thread_local struct cancel_scope grace, *before_grace;

struct cancel_scope *cancel_root(void)
{
	return &root;
}

struct cancel_scope *cancel_current(void)
{
	return current;
}

struct cancel_scope *cancel_enter(struct cancel_scope *scope)
{
	struct cancel_scope *left = current;

	current = scope;
	return left;
}

void cancel_scope(struct cancel_scope *scope)
{
	scope->cancelled = true;
}

void cancel_request(void)
{
	cancel_scope(current);
}

bool cancel_requested(void)
{
	const struct cancel_scope *scope = current;

	while (scope && !scope->cancelled && !(scope->deadline > 0 && clock_seconds() > scope->deadline))
		scope = scope->parent;
	return scope != NULL;
}

void cancel_begin_grace(void)
{
	grace = (struct cancel_scope){ .deadline = clock_seconds() + GRACE_SECONDS };
	before_grace = cancel_enter(&grace);
}

void cancel_end_grace(void)
{
	cancel_enter(before_grace);
}

bool cancel_check(struct error *err)
{
	return !cancel_requested() || error_of_kind(err, ERROR_CANCELLED, "interrupted");
}

bool cancel_sleep(double seconds, struct error *err)
{
	double end = clock_seconds() + seconds;

	while (cancel_check(err)) {
		double left = end - clock_seconds();

		if (left <= 0)
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = (long)(MIN(left, NAP_SECONDS) * 1e9) }, NULL);
	}
	return false;
}

struct thread_entry {
	void *(*run)(void *);
	void *argument;
	struct cancel_scope *scope;
};

static void *enter_thread(void *argument)
{
	AUTO_FREE struct thread_entry *entry = argument;

	current = entry->scope;
	return entry->run(entry->argument);
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err)
{
	struct thread_entry *entry = NEW(struct thread_entry);

	*entry = (struct thread_entry){ run, argument, current };
	if ((errno = pthread_create(thread, NULL, enter_thread, entry)) == 0)
		return true;
	error_errno(err, "start a thread");
	free(entry);
	return error_hint(err, "raise the limit on processes: `ulimit -u`, or the container's limit on PIDs");
}

double clock_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds)
{
	struct timespec until;
	long long nanoseconds;

	clock_gettime(CLOCK_REALTIME, &until);
	nanoseconds = until.tv_nsec + (long long)(seconds * 1e9);
	until.tv_sec += nanoseconds / 1000000000;
	until.tv_nsec = nanoseconds % 1000000000;
	return pthread_cond_timedwait(condition, lock, &until) == 0;
}
