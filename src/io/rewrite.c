#include "databake/io/rewrite.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/io/file.h"

bool rewrite_file(const char *path, const struct buffer *content, unsigned kept_mode, struct error *err)
{
	AUTO_FREE char *target = realpath(path, NULL);
	AUTO_FREE char *dir = string_copy(target);
	SCOPED(draft) draft = DRAFT_NONE;
	struct stat status;

	if (!target || stat(target, &status) < 0)
		return error_errno(err, "find %s", path);
	if (!S_ISREG(status.st_mode))
		return error_of_kind(err, ERROR_USAGE, "cannot change %s, which is not a regular file", path);
	if (!draft_open(&draft, dirname(dir), 0600, err) ||
	    !file_write_all(draft.fd, content->data, content->size, err))
		return error_wrap(err, "change %s", path);
	/* Another group must not inherit the rights of the one that we could not keep. */
	if (fchown(draft.fd, status.st_uid, status.st_gid) < 0 && fchown(draft.fd, (uid_t)-1, status.st_gid) < 0)
		status.st_mode &= ~(mode_t)S_IRWXG | (status.st_mode & S_IRWXO) << 3;
	if ((fchmod(draft.fd, status.st_mode & kept_mode) < 0 && errno != EPERM) ||
	    (fsync(draft.fd) < 0 && errno != EINVAL))
		return error_errno(err, "write %s", path);
	return draft_publish(&draft, target, err);
}
