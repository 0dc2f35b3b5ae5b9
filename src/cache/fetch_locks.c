/*
 * Processes that share a cache fetch each part once: one locks a byte that stands for it until it is stored, and the
 * others wait. The locks only save work, so any fault of them is ignored.
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "disk.h"

/* A process that takes longer may be stopped, or cut off from its registry. Nobody is then waited for, for a while. */
#define WAIT_SECONDS 5.0
#define ALONE_SECONDS 30.0
#define NAP_MIN_MICROSECONDS 500
#define NAP_MAX_MICROSECONDS 8000

static struct flock lock_of(short type, int64_t first, int64_t end)
{
	return (struct flock){ .l_type = type, .l_start = first, .l_len = end - first };
}

/* False when another process has some of the bytes, and is worth waiting for. */
static bool try_lock(const struct disk *disk, int64_t first, int64_t end)
{
	struct flock lock = lock_of(F_WRLCK, first, end);

	return fcntl(disk->shared_locks_fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES) ||
	       clock_seconds() < disk->fetches_alone_until;
}

bool disk_await_fetch(struct disk *disk, int64_t byte)
{
	double since = clock_seconds();
	bool waited = false;

	for (unsigned nap = NAP_MIN_MICROSECONDS; !try_lock(disk, byte, byte + 1) && !cancel_requested();
	     nap = MIN(2 * nap, NAP_MAX_MICROSECONDS)) {
		if (clock_seconds() - since > WAIT_SECONDS)
			disk->fetches_alone_until = clock_seconds() + ALONE_SECONDS;
		usleep(nap);
		waited = true;
	}
	return waited;
}

void disk_lock_fetches(const struct disk *disk, int64_t byte, int64_t *first, int64_t *end)
{
	while (*end - *first > 1 && !try_lock(disk, *first, *end)) {
		struct flock other = lock_of(F_WRLCK, *first, *end);

		if (fcntl(disk->shared_locks_fd, F_OFD_GETLK, &other) < 0)
			return;
		if (other.l_type == F_UNLCK)
			continue;
		if (other.l_start > byte)
			*end = other.l_start;
		else if (other.l_len > 0 && other.l_start + other.l_len <= byte)
			*first = other.l_start + other.l_len;
		else
			return;
	}
}

void disk_unlock_fetches(const struct disk *disk, int64_t first, int64_t end)
{
	struct flock lock = lock_of(F_UNLCK, first, end);

	if (first < end)
		fcntl(disk->shared_locks_fd, F_OFD_SETLK, &lock);
}
