#include "databake/io/scratch.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"

#define POLL_SECONDS 0.01

struct scratch {
	char *dir;
	pthread_mutex_t lock;
	unsigned holders;   /* open files that had bytes set aside */
	uint64_t unwritten; /* set aside, and not yet seen in the free space */
};

static const char *default_dir(const char *preferred)
{
	const char *candidates[] = { preferred, "/var/tmp", "/tmp", "." };
	const char *fallback = NULL;

	for (size_t i = 0; i < COUNT_OF(candidates); i++) {
		if (!candidates[i] || access(candidates[i], W_OK | X_OK) < 0)
			continue;
		if (!file_is_in_memory(candidates[i]))
			return candidates[i];
		fallback = fallback ? fallback : candidates[i];
	}
	return fallback ? fallback : "/var/tmp";
}

static bool check_dir(const char *dir, struct error *err)
{
	struct stat status;

	if (stat(dir, &status) == 0) {
		errno = ENOTDIR;
		if (S_ISDIR(status.st_mode) && access(dir, W_OK | X_OK) == 0)
			return true;
	}
	error_errno(err, "scratch directory %s", dir);
	return error_hint(err, "give --scratch a directory that exists and that you may write to");
}

static struct scratch *open_in(const char *dir)
{
	struct scratch *scratch = NEW(struct scratch);

	scratch->dir = string_copy(dir);
	pthread_mutex_init(&scratch->lock, NULL);
	return scratch;
}

struct scratch *scratch_open_default(const struct environment *environment)
{
	return open_in(default_dir(environment_get(environment, "TMPDIR")));
}

struct scratch *scratch_open(const char *dir, struct error *err)
{
	if (!dir)
		return scratch_open_default(NULL);
	return check_dir(dir, err) ? open_in(dir) : NULL;
}

const char *scratch_dir(const struct scratch *scratch)
{
	return scratch->dir;
}

void scratch_close(struct scratch *scratch)
{
	pthread_mutex_destroy(&scratch->lock);
	free(scratch->dir);
	free(scratch);
}

/* With no other holder there is nothing to wait for: the file may turn out smaller than expected. */
static bool set_aside(struct scratch *scratch, uint64_t expected, struct error *err)
{
	for (;;) {
		uint64_t free_bytes = 0;
		bool granted;

		pthread_mutex_lock(&scratch->lock);
		granted = !scratch->holders || !file_free_space(scratch->dir, &free_bytes, err) ||
			  (free_bytes >= scratch->unwritten && (free_bytes - scratch->unwritten) / 17 * 16 >= expected);
		if (granted) {
			scratch->holders++;
			scratch->unwritten += expected;
		}
		pthread_mutex_unlock(&scratch->lock);
		if (granted)
			return true;
		if (!cancel_sleep(POLL_SECONDS, err))
			return false;
	}
}

static void give_back(struct scratch_file *file, uint64_t bytes, bool closing)
{
	if (!file->reserved)
		return;
	pthread_mutex_lock(&file->scratch->lock);
	file->scratch->unwritten -= MIN(bytes, file->reserved - MIN(file->size, file->reserved));
	file->scratch->holders -= closing;
	pthread_mutex_unlock(&file->scratch->lock);
}

struct scratch_file *scratch_file_open(struct scratch *scratch, uint64_t expected, struct error *err)
{
	AUTO(scratch_file) *file = NULL;

	if (expected && !set_aside(scratch, expected, err))
		return NULL;
	file = NEW(struct scratch_file);
	*file = (struct scratch_file){ scratch, file_open_unnamed(scratch->dir, err), 0, expected };
	if (file->fd < 0) {
		error_hint(err, "give --scratch a directory that you may write to");
		return NULL;
	}
	return TAKE(file);
}

bool scratch_blame(const struct scratch *scratch, struct error *err)
{
	if ((err->errnum != ENOSPC && err->errnum != EDQUOT && err->errnum != EFBIG) || strstr(err->hint, "--scratch"))
		return false;
	error_wrap(err, "scratch directory %s", scratch->dir);
	return error_hint(err, "point --scratch at a disk with more space, or lower --layer-size");
}

void scratch_file_grew(struct scratch_file *file, uint64_t size)
{
	give_back(file, size - file->size, false);
	file->size = size;
}

bool scratch_file_append(struct scratch_file *file, const void *data, size_t size, struct error *err)
{
	if (!file_write_at(file->fd, data, size, file->size, err))
		return scratch_blame(file->scratch, err);
	scratch_file_grew(file, file->size + size);
	return true;
}

void scratch_file_close(struct scratch_file *file)
{
	if (!file)
		return;
	file_release(&file->fd);
	give_back(file, UINT64_MAX, true);
	free(file);
}
