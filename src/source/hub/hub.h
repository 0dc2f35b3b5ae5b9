/*
 * A hub makes the requests to one repository on the Hugging Face hub. Once it is pinned to a commit, any thread may
 * call.
 */
#pragma once

#include <pthread.h>

#include "databake/source/source.h"
#include "tree_page.h"
#include "url.h"

struct hub {
	struct http_client *http;
	const struct environment *environment;
	const struct source_options *options;
	struct hub_url address;
	char *endpoint, *token, *commit;
	pthread_mutex_t lock; /* for what changes in the objects */
	pthread_cond_t resolved;
};

/* What a read needs to know of a file beyond its entry. */
struct hub_object {
	struct checksum checksum;
	char *signed_url; /* where the hub last sent a request without a range, or NULL; the owner frees it */
	bool is_resolving;
	bool is_direct; /* The hub sends the file itself. */
};

/* Finds the token, and the commit that the URL's revision names. */
bool hub_pin(struct hub *hub, struct error *err);

typedef bool hub_visitor(void *context, const struct hub_file *file, struct error *err);
/* Visits the files of a directory at that commit, page by page. An absent directory is ERROR_MISSING. */
bool hub_walk(struct hub *hub, const char *dir, bool recursive, hub_visitor *visit, void *context, struct error *err);

/* A range of a file of `size` bytes. The object outlives the reader. Checks no hash. */
struct reader *hub_read(struct hub *hub, const char *path, struct hub_object *object, uint64_t size, uint64_t offset,
			uint64_t length, struct error *err);
