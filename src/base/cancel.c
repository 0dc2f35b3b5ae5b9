#include "databake/base/cancel.h"

#include <stdatomic.h>
#include <time.h>

#include "databake/base/memory.h"

#define NAP_SECONDS 0.05
/* Well within the 30 s that Kubernetes and Slurm leave between their two signals. */
#define GRACE_SECONDS 10

static atomic_bool cancelled;
static _Thread_local double grace_until;

void cancel_request(void)
{
	atomic_store(&cancelled, true);
}

bool cancel_requested(void)
{
	return cancel_in_grace() ? clock_seconds() > grace_until : atomic_load(&cancelled);
}

void cancel_begin_grace(void)
{
	grace_until = clock_seconds() + GRACE_SECONDS;
}

bool cancel_in_grace(void)
{
	return grace_until > 0;
}

void cancel_end_grace(void)
{
	grace_until = 0;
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
