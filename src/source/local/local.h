/* A folder or file of this machine. */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "../sieve.h"
#include "databake/base/hash_table.h"
#include "databake/io/file.h"

/* On a share the threads mostly wait, so there are more of them. */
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
	int root; /* the folder; -1 for a lone file */
	bool follow, on_share;
	time_t listed_at;
	dev_t device;
	enum ctime_kind ctime_kind; /* of that device */
	bool keeps_folders;
	pthread_key_t last_folder;
	atomic_bool notes_access;
	struct sieve sieve;
	atomic_bool has_void_stamps;
	pthread_mutex_t lock;          /* over the one below */
	struct hash_table void_stamps; /* of files that were open for writing when they were read */
};

/* local.c */
/* The folder in which *name finds this entry, or -1. It stays open until the thread's next call. */
int local_folder_of(struct local_source *local, const char *origin, const char **name);
int local_open_file(struct local_source *local, const char *origin);

/* version.c */
uint64_t local_stamp(const struct stat *status);
/* Fills in what a file's status says: its size, its version, and in `locator` what shows a change while it is read. */
void local_describe_file(struct local_source *local, const struct stat *status, struct entry *entry);
/* Before a file is read through `fd`: voids its version if a later write could leave that as it is. */
void local_check_writers(struct local_source *local, const struct entry *entry, int fd);
bool local_is_version_void(const struct entry *entry);

/* walk.c */
/* Lists everything beneath local->root, on several threads. */
bool local_walk(struct local_source *local, struct error *err);
bool local_check_unchanged(struct source *source, struct entry *const *entries, size_t count, struct error *err);
