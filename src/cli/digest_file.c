#include "digest_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "outputs.h"

static bool is_writable(const char *path)
{
	AUTO_FREE char *copy = string_copy(path);
	struct stat status;

	if (stat(path, &status) == 0 ? S_ISDIR(status.st_mode) : text_ends_with(path, "/")) {
		errno = EISDIR;
		return false;
	}
	return access(path, W_OK) == 0 || (errno == ENOENT && *path && access(dirname(copy), W_OK) == 0);
}

bool digest_file_check(const char *path, struct error *err)
{
	if (!path)
		return true;
	if (is_writable(path))
		return outputs_check_not_in_layout("--digest-file", path, err);
	error_errno(err, "--digest-file %s", path);
	return error_hint(err, "name a file in a directory that exists and is writable");
}

/* In place, as /dev/termination-log is a mount point; with no newline, which would become part of a Tekton result. */
bool digest_file_write(const char *path, const char *digest, struct error *err)
{
	AUTO_FD int fd = -1;

	if (!path)
		return true;
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (fd < 0 ? error_errno(err, "open") : file_write_all(fd, digest, strlen(digest), err))
		return true;
	return error_wrap(err, "the image %s is published, but not noted in %s", digest, path);
}
