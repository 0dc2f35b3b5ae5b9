/*
 * The local source reads a directory or a file of this machine. This header is private to its three files. A file that
 * changes after it was listed fails the build.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "../ignore_filter.h"
#include "databake/base/hash_table.h"
#include "databake/io/file.h"

/* On a network filesystem the threads mostly wait, so there are more of them. */
#define SHARE_THREADS 32

#ifdef __APPLE__
#define st_atim st_atimespec
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

struct local_source {
	struct source source;
	const struct source_context *context;
	const struct source_options *options;
	char *path;
	int root; /* the directory; -1 for a lone file */
	bool follow, on_share;
	time_t listed_at;
	dev_t device;
	enum ctime_kind ctime_kind; /* of that device */
	bool caches_dirs;
	pthread_key_t last_dir;
	atomic_bool updates_atime;
	struct ignore_filter ignore;
	atomic_bool has_invalid_stamps;
	pthread_mutex_t lock;             /* guards invalid_stamps */
	struct hash_table invalid_stamps; /* of files that were open for writing when they were read */
};

/* local.c */
/* The directory in which *name finds this entry, or -1. It stays open until the thread's next call. */
int local_dir_of(struct local_source *local, const char *origin, const char **name);
int local_open_file(struct local_source *local, const char *origin);

/* version.c */
uint64_t local_stamp(const struct stat *status);
/* Fills in what a file's status says: its size, its version, and in `locator` what shows a change while it is read. */
void local_describe_file(struct local_source *local, const struct stat *status, struct entry *entry);
/*
 * Call it before reading a file through `fd`. It marks the file's version as invalid if a later write could leave the
 * stamp unchanged.
 */
void local_check_writers(struct local_source *local, const struct entry *entry, int fd);
bool local_is_version_void(const struct entry *entry);

/* walk.c */
/* Lists everything beneath local->root, on several threads. */
bool local_walk(struct local_source *local, struct error *err);
bool local_check_unchanged(struct source *source, struct entry *const *entries, size_t count, struct error *err);
