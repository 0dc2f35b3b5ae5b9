/* What kind of storage a file lies on. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include "databake/io/file.h"

bool file_free_space(const char *path, uint64_t *bytes, struct error *err)
{
	struct statvfs status;

	if (statvfs(path, &status) < 0)
		return error_errno(err, "measure the free space of %s", path);
	*bytes = (uint64_t)status.f_bavail * status.f_frsize;
	return true;
}

enum ctime_kind file_ctime_kind(int fd)
{
#ifdef __linux__
	struct statfs status;

	switch (fstatfs(fd, &status) == 0 ? status.f_type : FUSE_SUPER_MAGIC) {
	case CRAMFS_MAGIC:
	case EROFS_SUPER_MAGIC_V1:
	case EXFAT_SUPER_MAGIC:
	case ISOFS_SUPER_MAGIC:
	case MSDOS_SUPER_MAGIC:
	case SQUASHFS_MAGIC:
		return CTIME_COPIED;
	case FUSE_SUPER_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
		return CTIME_UNSURE;
	case RAMFS_MAGIC:
	case TMPFS_MAGIC:
		return status.f_flags & ST_NOATIME ? CTIME_COPIED : CTIME_MEMORY;
	default:
		return CTIME_KEPT;
	}
#else
	(void)fd;
	return CTIME_UNSURE;
#endif
}

bool file_is_on_share(int fd)
{
#ifdef __linux__
	/* The kernel's headers lack those of Lustre, GPFS, BeeGFS and Weka. */
	static const uint32_t shares[] = { NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC,
					   V9FS_MAGIC,      FUSE_SUPER_MAGIC, 0x0BD00BD0,       0x47504653,
					   0x19830326,      0x18031977 };
	struct statfs status;

	if (fstatfs(fd, &status) < 0)
		return false;
	for (size_t i = 0; i < COUNT_OF(shares); i++)
		if ((uint32_t)status.f_type == shares[i])
			return true;
#endif
	(void)fd;
	return false;
}

#ifdef F_SETLEASE
/* It would end the process if a writer opened a file in the moment that its lease is held. */
static void ignore_lease_breaks(void)
{
	signal(SIGIO, SIG_IGN);
}
#endif

enum file_writers file_writers(int fd, bool closes_soon)
{
#ifdef F_SETLEASE
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, ignore_lease_breaks);
	if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
		if (!closes_soon)
			fcntl(fd, F_SETLEASE, F_UNLCK);
		return WRITERS_NONE;
	}
	/* NFS and SMB give the same answer whenever the server has not delegated the file. */
	if (errno == EAGAIN && !file_is_on_share(fd))
		return WRITERS_SOME;
#endif
	(void)fd, (void)closes_soon;
	return WRITERS_UNKNOWN;
}

void file_write_back(int fd)
{
#ifdef SYNC_FILE_RANGE_WRITE
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
#else
	(void)fd;
#endif
}

bool file_is_uncached(int fd)
{
#ifdef RWF_NOWAIT
	char byte;

	return preadv2(fd, &(struct iovec){ &byte, 1 }, 1, 0, RWF_NOWAIT) < 0 && errno == EAGAIN;
#else
	(void)fd;
	return false;
#endif
}

bool file_is_in_memory(const char *path)
{
#ifdef __linux__
	struct statfs status;

	return statfs(path, &status) == 0 && (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC);
#else
	(void)path;
	return false;
#endif
}
