/* Local files. Calls that only Linux has are kept behind these. Any thread may call. */
#pragma once

#include <stdint.h>

#include "databake/base/buffer.h"

/* `AUTO_FD int fd = open(...);` closes it at the end of its scope, unless it is negative. */
#define AUTO_FD __attribute__((cleanup(file_release)))
void file_release(const int *fd);
/* Points a descriptor at /dev/null. */
void file_silence(int fd);

/* Errors of these three do not name the file. */
bool file_write_at(int fd, const void *data, size_t size, uint64_t offset, struct error *err);
bool file_write_all(int fd, const void *data, size_t size, struct error *err);
bool file_read_at(int fd, void *data, size_t size, uint64_t offset, struct error *err);

/* A whole file of at most `limit` bytes. An absent one is ERROR_MISSING. */
bool file_read(const char *path, struct buffer *out, size_t limit, struct error *err);
/* The same for what is left of an open one, which `path` names in errors. */
bool file_read_stream(int fd, const char *path, struct buffer *out, size_t limit, struct error *err);
/* The same for a file that a person wrote, through text_decode_file(). */
bool file_read_text(const char *path, struct buffer *out, size_t limit, struct error *err);
/* Replaces `path` at once or not at all. `mode` is narrowed by the umask. */
bool file_replace(const char *path, const void *data, size_t size, unsigned mode, struct error *err);
/* The same path, from any working directory. It need not exist. The caller frees it. */
char *file_absolute(const char *path);
/* As `mkdir -p`. */
bool file_make_dirs(const char *path, unsigned mode, struct error *err);
/* Adds the names in a directory. Beneath a descriptor it follows no symlink. A failure sets errno. */
bool dir_list(int at, const char *path, struct strings *names);
/* Space that an ordinary user may still take on the filesystem of `path`. */
bool file_free_space(const char *path, uint64_t *bytes, struct error *err);

/* Whether a filesystem sets a file's ctime itself, at every change. */
enum ctime_kind {
	CTIME_KEPT,
	CTIME_COPIED, /* it shows the mtime, or what the maker of an image chose */
	CTIME_UNSURE, /* it passes on another filesystem's */
	CTIME_MEMORY, /* a tmpfs: a write through a mapping may leave it, but the mapping itself moves the atime */
};
enum ctime_kind file_ctime_kind(int fd);

enum file_writers {
	WRITERS_NONE,
	WRITERS_SOME,    /* it is open, or mapped, for writing */
	WRITERS_UNKNOWN, /* it is another user's, or its filesystem has no leases */
};
/*
 * For a regular file that is open for reading only. With `closes_soon`, a writer that comes now waits for the close,
 * which saves a system call. Makes the process ignore SIGIO.
 */
enum file_writers file_writers(int fd, bool closes_soon);
/* Starts to write its dirty pages to disk, after which a write through a mapping moves the file's times again. */
void file_write_back(int fd);

/* Whether the filesystem is NFS, Lustre, FUSE or the like, where each call may cost a round trip. */
bool file_is_on_share(int fd);
/* Whether the filesystem is a tmpfs or the like. */
bool file_is_in_memory(const char *path);
/* Whether its first byte is known not to be in memory. */
bool file_is_uncached(int fd);

/* A file with no name in `dir`, gone when it is closed or the process is killed. Returns -1 on failure. */
int file_open_unnamed(const char *dir, struct error *err);

#define DRAFT_PREFIX ".databake-"
/* A file that appears under its name only when it is whole. */
struct draft {
	int fd;
	char *temporary; /* its name meanwhile, on filesystems that need one */
};
#define DRAFT_NONE                                                                                                     \
	{                                                                                                              \
		.fd = -1                                                                                               \
	}
bool draft_open(struct draft *draft, const char *dir, unsigned mode, struct error *err);
/* `path` lies on the filesystem of `dir`, and is replaced if it exists. Does not sync. */
bool draft_publish(struct draft *draft, const char *path, struct error *err);
void draft_release(struct draft *draft);
