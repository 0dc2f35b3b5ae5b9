/*
 * A walk is one pass over the members of one archive, in one thread. This header holds the state that the readers of
 * the formats share, and the calls with which they hand members over.
 */
#pragma once

#include <pthread.h>

#include "charset.h"
#include "databake/archive/archive.h"
#include "kind.h"
#include "volume.h"

/*
 * The limit against decompression bombs: an archive, with all that is nested in it, may expand to the base plus the
 * ratio times its own size. Each member counts as at least MEMBER_WEIGHT.
 */
#define EXPANSION_BASE (16 * GiB)
#define EXPANSION_RATIO 10000
#define MEMBER_WEIGHT (4 * KiB)
#define SPECIAL_FILES_NAMED 10

struct unpacker {
	const struct source_options *options;
	const struct source_context *context;
	struct prefetch *prefetch;
	struct cursor_pool *cursors;
	pthread_mutex_t lock;
	struct {
		struct volume **items; /* each before the one that it is nested in */
		size_t count, capacity;
	} retained;
	_Atomic uint64_t clutter, special_files;
	atomic_bool warned_of_names;
};

/* Common to an archive and those nested in it. */
struct outermost {
	member_visitor *visit;
	void *context;
	struct charset *charset; /* --charset, or NULL */
	uint64_t size;           /* may be SIZE_UNKNOWN */
	uint64_t consumed, expanded;
	struct report *progress; /* or NULL */
	bool once;
};

struct walk {
	struct unpacker *unpacker;
	struct outermost *outermost;
	const char *name;  /* of the archive's file */
	const char *label; /* the same for messages */
	const char *dir;
	unsigned nested; /* levels of archives inside it that are still to be unpacked */
	bool is_inner;
};

/*
 * Takes a member under the name that the archive gives it. A file comes with a `source`, with `content`, or with
 * both where its first bytes are at hand anyway.
 */
bool walk_member(struct walk *walk, const struct member *member, struct error *err);
/* The same for a member whose name is final, and which is not unpacked further. */
bool walk_visit(struct walk *walk, const struct member *member, struct error *err);
/* Notes a device, FIFO or socket. */
void walk_skip_special(struct walk *walk, const char *name);
/* Fails if `bytes` more would pass the limit on expansion. */
bool walk_may_expand(const struct walk *walk, uint64_t bytes, struct error *err);

bool walk_parts(struct walk *walk, struct entry *const *parts, size_t count, struct error *err);
/* Reads `input` to its end. */
bool walk_stream(struct walk *walk, struct reader *input, struct error *err);

/* With a volume, which holds the same bytes as the view, members point at it. Without, it is a stream_view(). */
bool tar_walk(struct walk *walk, struct view *view, struct volume *volume, struct error *err);
/* With `outlives_walk`, members point at the volume, and can be read later. */
bool zip_walk(struct walk *walk, struct volume *volume, bool outlives_walk, struct error *err);
bool one_pass_walk(struct walk *walk, struct volume *volume, enum kind kind, struct error *err);
