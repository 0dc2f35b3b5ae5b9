/* A bucket is what a source needs of one kind of object storage. Once it is connected, any thread may call. */
#pragma once

#include "../common/remote.h"

struct bucket_object {
	char *key;
	char *etag; /* whatever names its version, or NULL */
	uint64_t size;
	time_t modified; /* 0 when the server does not say */
	enum etag_trust trust;
};

/* One page of a listing, in the order of the keys. Starts zeroed and owns its texts. */
struct bucket_page {
	struct bucket_object *items;
	size_t count, capacity;
	char *next_token; /* NULL on the last page */
};
void bucket_page_release(struct bucket_page *page);

/* An implementation embeds this first. */
struct bucket {
	const struct bucket_ops *ops;
};

struct bucket_ops {
	/* Reads settings. It comes first, and makes no request. */
	bool (*connect)(struct bucket *self, struct error *err);
	/* Fills an empty page with the keys under `prefix` that follow `token`, which may be NULL. */
	bool (*list)(struct bucket *self, const char *prefix, const char *token, unsigned maximum,
		     struct bucket_page *page, struct error *err);
	/* Sets size and etag for object->key. An absent one is ERROR_MISSING, or `denied` to those who may not list. */
	bool (*stat)(struct bucket *self, struct bucket_object *object, bool *denied, struct error *err);
	/* Fails unless the object is still there, and still empty. */
	bool (*check_empty)(struct bucket *self, const struct bucket_object *object, struct error *err);
	/* What tells this bucket from one of the same name elsewhere. Before any request. The caller frees it. */
	char *(*place)(const struct bucket *self);
	/* Reads a range of the version that has object->etag. Copies what it needs of `object`. */
	struct reader *(*read)(struct bucket *self, const struct bucket_object *object, uint64_t offset,
			       uint64_t length, struct error *err);
	/* Takes `content`, the whole of that version put together from ranges, and checks the server's checksum. */
	struct reader *(*check)(struct bucket *self, const struct bucket_object *object, struct reader *content);
	void (*close)(struct bucket *self);
};

/* Takes the bucket, also when it fails. The key lasts as long as that. */
struct source *bucket_source_open(struct bucket *bucket, const char *key, const struct source_options *options,
				  const struct source_context *context, struct error *err);
/* `how` is "replaced" or "deleted". Returns false. */
bool bucket_refuse_change(const char *how, struct error *err);
