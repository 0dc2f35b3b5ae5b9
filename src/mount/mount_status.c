#include <errno.h>
#include <fcntl.h>

#include "databake/io/file.h"
#include "fuse_requests.h"

bool mount_status_of(const char *dir, struct mount_status *status, struct error *err)
{
	AUTO_FD int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "open %s", dir);
	if (ioctl(fd, IOCTL_STATUS, status) == 0)
		return true;
	if (errno == ENOTTY)
		return error_of_kind(err, ERROR_MISSING, "%s is not a FUSE mount of databake", dir);
	return error_errno(err, "ask the mount at %s", dir);
}
