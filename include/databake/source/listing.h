/*
 * A listing collects the entries that one source lists, and gives each its path in the image. It applies the filters,
 * --sample, --strip-components, --path-map and --into, in that order. It owns copies of the entries. Adding one fails
 * if its name or target cannot be stored in an image.
 */
#pragma once

#include "databake/source/filter.h"

#define POINTERS_HINT "--allow-lfs-pointers stores pointers of any kind as they are"
#define ANNEX_HINT "run `git annex get` or `datalad get .` in a clone, and bake that directory; " POINTERS_HINT

/* The options outlive it. */
struct listing *listing_open(const struct source_options *options, unsigned rank, struct report *report,
			     struct error *err);
void listing_close(struct listing *listing);

/* The entries that listing_add() has given a path in the image. */
struct tree *listing_placed(struct listing *listing);
/*
 * The files that may be archives, and so have no path in the image yet. Their `path` is their clean name in the source.
 */
struct tree *listing_held(struct listing *listing);

/* What the source's own names are matched with. An archive's members have a filter of their own. */
const struct filter *listing_filter(const struct listing *listing);

/* Copies the rules of the source's .databakeignore. Call it before the source lists anything. */
void listing_set_ignored(struct listing *listing, const struct strings *rules);
/* Whether those rules name this very path. Any thread may call. */
bool listing_ignores(const struct listing *listing, const char *origin, bool is_dir);
/* For a name that the source has, and leaves out without asking listing_wants(). Any thread may call. */
void listing_note_left_out(struct listing *listing, const char *origin, bool is_dir);
/* Whether a clean name would have been taken, had the source had it. */
bool listing_would_take(struct listing *listing, const struct filter *filter, const char *name, bool is_dir);
/* Whether something beneath this directory, named with composed accents, was left out. Any thread may call. */
bool listing_left_out_beneath(struct listing *listing, const char *dir);

/*
 * Sets `path` to where the entry goes, or empties it when the entry is left out, and completes the entry. Any thread
 * may call.
 */
bool listing_place(struct listing *listing, struct entry *entry, const struct filter *filter, struct buffer *path,
		   struct error *err);
/* Appends the path that a file of this name has, if the filters took it. False when it can have none. */
bool listing_locate(const struct listing *listing, const char *origin, struct buffer *path);
/* Adds whatever decides the outcome of listing_place() to a hash. */
void listing_fingerprint(const struct listing *listing, struct sha256 *hash);
/* Counts files that an earlier build placed. The rows of a path map are then checked only after listing_recall(). */
void listing_count_reused(struct listing *listing, uint64_t files);
/* Whether listing_recall() must be called. */
bool listing_needs_recall(const struct listing *listing);
/* Marks the rows of the path map that reused layers have used. `sorted` holds the members of all layers. */
void listing_recall(struct listing *listing, const struct entries *sorted);
/*
 * Once all is placed: reports what was left out. Fails when no file is left, or rows of the path map matched nothing.
 */
bool listing_finish(struct listing *listing, const char *uri, struct error *err);
/* Makes listing_finish() do nothing. */
void listing_skip_finish(struct listing *listing);
