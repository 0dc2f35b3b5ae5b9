/* A catalog lists the files of a commit and of its submodules, as a checkout would show them. */
#pragma once

#include <pthread.h>

#include "lfs.h"
#include "url.h"

/* The repository that the user named, or a submodule. */
struct module {
	char *path; /* from the top of the first */
	struct git_snapshot *snapshot;
	struct lfs *lfs;
	pthread_mutex_t attributes_lock;
};

enum content {
	CONTENT_BLOB,
	CONTENT_CONVERTED, /* a blob that .gitattributes changes on its way out */
	CONTENT_LFS,
};

/* An entry's `detail`. */
struct git_file {
	struct module *module;
	union {
		size_t lfs_number;
		const char *path; /* CONTENT_CONVERTED: within the module */
	};
	git_oid blob;
	enum content content;
};

/* Starts zeroed but for its first three members. */
struct catalog {
	struct source *source;
	const struct git_session *session;
	const struct source_options *options;
	struct {
		struct module **items;
		size_t count, capacity;
	} modules;
	struct arena arena;
};

/* Fetches what the URL names, lists it, and sets source->lone. The first module then holds the commit. */
bool catalog_list(struct catalog *catalog, const struct git_url *address, struct listing *listing, struct error *err);
void catalog_release(struct catalog *catalog);

/* Whether .gitattributes gives a file of the module this value, or sets the attribute when `value` is NULL. */
bool module_has_attribute(struct module *module, const char *path, const char *attribute, const char *value);
/* The bytes of a file that is not in LFS, held in memory. Any thread may call. */
struct reader *git_file_read(const struct git_file *file, uint64_t offset, uint64_t length, struct error *err);
bool object_error(const git_oid *blob, int result, struct error *err);
