/*
 * A volume gives the bytes of an archive at any offset, across all the parts of a split one. It is also a source:
 * members can point at it, and be read later and from any thread.
 */
#pragma once

#include "databake/source/source.h"

/*
 * Members are small and are read in order, so reads go through cursors that fetch ahead and stay open between them.
 * One pool serves many volumes, and keeps at most `idle_limit` cursors that are not in use. Any thread may call.
 */
struct cursor_pool;
struct cursor_pool *cursor_pool_open(unsigned idle_limit);
void cursor_pool_close(struct cursor_pool *pool); /* after its volumes */

struct volume {
	struct source source; /* whoever reads the format sets `ops`, with volume_close() to close it */
	struct cursor_pool *pool;
	struct entry *parts;
	size_t part_count;
	uint64_t size;
	uint64_t version;   /* changes when any part does; 0 if a part gives no evidence */
	bool remote;        /* a request costs a round trip */
	bool retained;      /* members point at it, so it must outlive the walk */
	struct arena arena; /* holds the members' `detail` */
};

/* Copies the parts, which are seekable and of known size. Their sources outlive the volume. */
struct volume *volume_open(struct cursor_pool *pool, struct entry *const *parts, size_t count, const char *uri);
void volume_close(struct source *self);

/* Where the first part starts that does so at or after `offset`; else the size. */
uint64_t volume_next_part(const struct volume *volume, uint64_t offset);

/* A range past the end is ERROR_DAMAGED. */
struct reader *volume_read(struct volume *volume, uint64_t offset, uint64_t length, struct error *err);
bool volume_read_at(struct volume *volume, void *data, size_t size, uint64_t offset, struct error *err);

/* A view gives bytes by pointing into its own buffer, which saves a copy. Only one thread may use it at a time. */
struct view {
	/* Points at some bytes from `offset` on, until the next call, and gives their count: 0 at the end, or -1. */
	ssize_t (*at)(struct view *self, uint64_t offset, const void **data, struct error *err);
	void (*close)(struct view *self);
};
void view_close(struct view *view);
DEFINE_AUTO(view, view_close)
struct view *volume_view(struct volume *volume);
