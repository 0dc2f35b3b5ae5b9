/* Files that appear whole, or never. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "databake/io/file.h"

static char *temporary_name(const char *dir)
{
	uint64_t random = 0;

	if (getentropy(&random, sizeof(random)) < 0)
		random = (uintptr_t)&random;
	return string_format("%s/" DRAFT_PREFIX "%ld-%016" PRIx64, dir, (long)getpid(), random);
}

bool draft_open(struct draft *draft, const char *dir, unsigned mode, struct error *err)
{
	*draft = (struct draft)DRAFT_NONE;
#ifdef O_TMPFILE
	/* Such a file gets its name through /proc. */
	if (access("/proc/self/fd", X_OK) == 0)
		draft->fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
#endif
	if (draft->fd < 0) {
		draft->temporary = temporary_name(dir);
		draft->fd = open(draft->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
	}
	if (draft->fd >= 0)
		return true;
	error_errno(err, "make a file in %s", dir);
	memory_release(&draft->temporary);
	return false;
}

bool draft_publish(struct draft *draft, const char *path, struct error *err)
{
	if (!draft->temporary) {
		AUTO_FREE char *link = string_format("/proc/self/fd/%d", draft->fd), *copy = string_copy(path);

		if (linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
			return true;
		if (errno != EEXIST)
			return error_errno(err, "write %s", path);
		/* Only rename replaces a file at once. */
		draft->temporary = temporary_name(dirname(copy));
		if (linkat(AT_FDCWD, link, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW) < 0)
			return error_errno(err, "write %s", path);
	}
	if (rename(draft->temporary, path) < 0)
		return error_errno(err, "write %s", path);
	memory_release(&draft->temporary);
	return true;
}

void draft_release(struct draft *draft)
{
	file_release(&draft->fd);
	if (draft->temporary)
		unlink(draft->temporary);
	free(draft->temporary);
	*draft = (struct draft)DRAFT_NONE;
}

int file_open_unnamed(const char *dir, struct error *err)
{
	SCOPED(draft) draft = DRAFT_NONE;
	int fd;

	if (!draft_open(&draft, dir, 0600, err))
		return -1;
	fd = draft.fd;
	draft.fd = -1;
	return fd;
}

bool file_replace(const char *path, const void *data, size_t size, unsigned mode, struct error *err)
{
	AUTO_FREE char *copy = string_copy(path);
	SCOPED(draft) draft = DRAFT_NONE;

	if (!draft_open(&draft, dirname(copy), mode, err))
		return false;
	if (!file_write_all(draft.fd, data, size, err))
		return error_wrap(err, "%s", path);
	if (fsync(draft.fd) < 0 && errno != EINVAL)
		return error_errno(err, "write %s", path);
	return draft_publish(&draft, path, err);
}
