#include "databake/source/listing.h"

#include <jansson.h>
#include <pthread.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/annex.h"
#include "databake/tree/ignore.h"
#include "databake/tree/path.h"
#include "databake/tree/path_map.h"
#include "databake/tree/sample.h"

/* Raise it when the rules become stricter, so that no archive is reused that would now be refused. */
#define RULES_VERSION 2

/* These directories can hold passwords and tokens, and are never data. */
static const char *const private_dirs[] = { ".git", ".cache/huggingface" };

struct listing {
	const struct source_options *options;
	struct report *report;
	unsigned rank;
	struct filter filter;
	struct pattern_set *ignored; /* NULL without rules */
	double sample;               /* in percent; 0 takes all */
	char *into;
	struct path_map *map;
	struct digest map_digest;
	_Atomic uint64_t files, dropped;
	atomic_bool met_private[COUNT_OF(private_dirs)], reused, finished;
	pthread_mutex_t lock; /* over the three below */
	struct tree placed, held;
	json_t *partial_dirs; /* its keys are the directories that something was left out of */
};

static bool prepare(struct listing *listing, struct error *err)
{
	const struct source_options *options = listing->options;
	AUTO_FREE char *map = options->path_map ? source_local_path(options, options->path_map) : NULL;

	listing->into = string_copy(options->into ? options->into : "");
	if (!path_clean(listing->into, err))
		return false;
	if (!map)
		return true;
	listing->map = path_map_load(map, err);
	if (listing->map)
		listing->map_digest = path_map_digest(listing->map);
	return listing->map != NULL;
}

struct listing *listing_open(const struct source_options *options, unsigned rank, struct report *report,
			     struct error *err)
{
	struct listing *listing = NEW(struct listing);

	listing->options = options;
	listing->report = report;
	listing->rank = rank;
	listing->filter = filter_of(options);
	listing->sample = options->sample ? strtod(options->sample, NULL) : 0;
	listing->partial_dirs = json_object();
	pthread_mutex_init(&listing->lock, NULL);
	if (prepare(listing, err))
		return listing;
	listing_close(listing);
	return NULL;
}

void listing_close(struct listing *listing)
{
	if (!listing)
		return;
	if (listing->map)
		path_map_close(listing->map);
	tree_release(&listing->placed);
	tree_release(&listing->held);
	json_decref(listing->partial_dirs);
	pattern_set_close(listing->ignored);
	filter_release(&listing->filter);
	pthread_mutex_destroy(&listing->lock);
	free(listing->into);
	free(listing);
}

struct tree *listing_placed(struct listing *listing)
{
	return &listing->placed;
}

struct tree *listing_held(struct listing *listing)
{
	return &listing->held;
}

const struct filter *listing_filter(const struct listing *listing)
{
	return &listing->filter;
}

static bool is_private(struct listing *listing, const char *name)
{
	for (const char *part = name; part; part = path_strip(part, 1)) {
		for (size_t i = 0; *part == '.' && i < COUNT_OF(private_dirs); i++) {
			const char *rest = text_after(part, private_dirs[i]);

			if (rest && (!*rest || *rest == '/')) {
				listing->met_private[i] = true;
				return true;
			}
		}
	}
	return false;
}

static bool is_excluded(struct listing *listing, const struct filter *filter, const char *name, bool is_dir)
{
	bool excluded = filter_excludes(filter, name, is_dir);

	return is_private(listing, name) || excluded;
}

/* Both kinds of pattern are always tried, so that every pattern which matches is marked. */
static bool passes(struct listing *listing, const struct filter *filter, const char *name, bool is_dir)
{
	bool excluded = filter_excludes(filter, name, is_dir);

	return !is_private(listing, name) && filter_includes(filter, name, is_dir) && !excluded &&
	       (is_dir || !listing->sample || sample_takes(name, listing->sample, listing->options->seed));
}

/* With `may_be_archive` the includes may be meant for its members. */
static bool wants_file(struct listing *listing, const char *name, bool may_be_archive)
{
	return passes(listing, &listing->filter, name, false) ||
	       (may_be_archive && !is_excluded(listing, &listing->filter, name, false));
}

static bool wants_dir(struct listing *listing, const struct filter *filter, const char *name)
{
	bool excluded = filter_excludes(filter, name, true);

	if (is_private(listing, name))
		return false;
	if (filter_may_include(filter, name) && !excluded)
		return true;
	filter_skip_dir(filter, name);
	return false;
}

static void note_partial(struct listing *listing, const char *name)
{
	AUTO_FREE char *dir = path_compose(name);

	dir = dir ? dir : string_copy(name);
	pthread_mutex_lock(&listing->lock);
	for (char *slash; (slash = strrchr(dir, '/'));) {
		*slash = '\0';
		if (json_object_get(listing->partial_dirs, dir))
			break;
		json_object_set_new_nocheck(listing->partial_dirs, dir, json_true());
	}
	pthread_mutex_unlock(&listing->lock);
}

bool listing_left_out_beneath(struct listing *listing, const char *dir)
{
	bool found;

	pthread_mutex_lock(&listing->lock);
	found = json_object_get(listing->partial_dirs, dir) != NULL;
	pthread_mutex_unlock(&listing->lock);
	return found;
}

static void drop(struct listing *listing, const char *name)
{
	listing->dropped++;
	note_partial(listing, name);
}

bool listing_wants(struct listing *listing, const char *origin, bool is_dir)
{
	bool wanted = is_dir ? wants_dir(listing, &listing->filter, origin)
			     : wants_file(listing, origin, listing->options->extract);

	if (!wanted)
		drop(listing, origin);
	return wanted;
}

void listing_set_ignored(struct listing *listing, const struct strings *rules)
{
	pattern_set_close(listing->ignored);
	listing->ignored = rules->count ? ignore_index(rules) : NULL;
}

bool listing_ignores(const struct listing *listing, const char *origin, bool is_dir)
{
	return listing->ignored && ignore_matches(listing->ignored, origin, is_dir);
}

void listing_note_left_out(struct listing *listing, const char *origin, bool is_dir)
{
	filter_excludes(&listing->filter, origin, is_dir);
	note_partial(listing, origin);
}

static bool is_ignored(const struct listing *listing, const char *name, bool is_dir)
{
	for (size_t end = 0; listing->ignored && name[end];) {
		end += 1 + strcspn(name + end + 1, "/");

		AUTO_FREE char *above = string_copy_n(name, end);

		if (ignore_matches(listing->ignored, above, is_dir || name[end]))
			return true;
	}
	return false;
}

bool listing_would_take(struct listing *listing, const struct filter *filter, const char *name, bool is_dir)
{
	if (is_dir)
		return wants_dir(listing, filter, name) && !is_ignored(listing, name, true);
	return passes(listing, filter, name, false) && !is_ignored(listing, name, false) &&
	       path_strip(name, listing->options->strip_components);
}

static bool refuse(const struct entry *entry, struct error *err)
{
	AUTO_FREE char *name = source_describe(entry);

	if (!*err->hint)
		error_hint(err, "rename it, or leave it out with --exclude");
	return error_wrap(err, "%s", name);
}

static bool check_target(const struct entry *entry, struct error *err)
{
	if (entry->type != ENTRY_SYMLINK || (*entry->target && strlen(entry->target) <= PATH_LENGTH_LIMIT))
		return true;
	return error_set(err, "the symlink's target is empty, or longer than %d bytes", PATH_LENGTH_LIMIT);
}

/* NULL when stripping leaves nothing. */
static const char *moved_name(const struct listing *listing, const char *name, bool is_dir)
{
	const char *stripped = path_strip(name, listing->options->strip_components), *mapped;

	if (!listing->map || is_dir)
		return stripped;
	mapped = stripped ? path_map_find(listing->map, stripped) : NULL;
	if (!mapped && stripped != name)
		mapped = path_map_find(listing->map, name);
	return mapped ? mapped : stripped;
}

static void add_path(const struct listing *listing, const char *moved, struct buffer *path)
{
	if (*listing->into) {
		buffer_add_string(path, listing->into);
		buffer_add_char(path, '/');
	}
	buffer_add_string(path, moved);
}

bool listing_locate(const struct listing *listing, const char *origin, struct buffer *path)
{
	AUTO_FREE char *name = string_copy(origin);
	struct error ignored;
	const char *moved = path_clean(name, &ignored) ? moved_name(listing, name, false) : NULL;

	if (moved)
		add_path(listing, moved, path);
	return moved != NULL;
}

bool listing_place(struct listing *listing, struct entry *entry, const struct filter *filter, struct buffer *path,
		   struct error *err)
{
	AUTO_FREE char *name = string_copy(entry->origin);
	bool is_dir = entry->type == ENTRY_DIR;
	const char *moved;

	buffer_truncate(path, 0);
	if (!path_clean(name, err))
		return is_excluded(listing, filter, entry->origin, is_dir) || refuse(entry, err);
	if (!*name && !is_dir) {
		error_set(err, "a file has no name");
		return refuse(entry, err);
	}
	moved = moved_name(listing, name, is_dir);
	if (!passes(listing, filter, name, is_dir) || !moved) {
		listing->dropped += !is_dir;
		note_partial(listing, name);
		return true;
	}
	add_path(listing, moved, path);
	if (!path_check(path->data, err) || !check_target(entry, err))
		return refuse(entry, err);
	if (entry->type == ENTRY_SYMLINK && !listing->options->allow_lfs_pointers && annex_is_link(entry->target)) {
		error_set(err, "it is a git-annex link, not the data that it stands for");
		error_hint(err, ANNEX_HINT);
		return refuse(entry, err);
	}
	entry->path = path->data;
	entry->rank = (uint16_t)listing->rank;
	entry->refuse_pointer = !listing->options->allow_lfs_pointers;
	if (entry->type != ENTRY_FILE) {
		entry->size = 0;
		entry->executable = false;
	}
	listing->files += !is_dir;
	REPORT_ADD(listing->report, files, entry->type == ENTRY_FILE);
	return true;
}

static void keep(struct listing *listing, struct tree *tree, const struct entry *entry)
{
	pthread_mutex_lock(&listing->lock);
	tree_add(tree, entry);
	pthread_mutex_unlock(&listing->lock);
}

static bool hold(struct listing *listing, struct entry *entry, struct error *err)
{
	AUTO_FREE char *name = string_copy(entry->origin);

	if (!entry->source->lone && !wants_file(listing, name, true)) {
		drop(listing, name);
		return true;
	}
	if (!path_clean(name, err))
		return refuse(entry, err);
	entry->path = name;
	entry->rank = (uint16_t)listing->rank;
	keep(listing, &listing->held, entry);
	return true;
}

bool listing_add(struct listing *listing, const struct entry *entry, struct error *err)
{
	SCOPED(buffer) path = { 0 };
	struct entry copy = *entry;

	if (entry->type == ENTRY_FILE &&
	    (entry->source->lone || listing->options->extract || entry->size == SIZE_UNKNOWN))
		return hold(listing, &copy, err);
	if (!listing_place(listing, &copy, &listing->filter, &path, err))
		return false;
	if (path.size)
		keep(listing, &listing->placed, &copy);
	return true;
}

static void hash_patterns(struct sha256 *hash, const struct strings *patterns)
{
	sha256_add_number(hash, patterns->count);
	for (size_t i = 0; i < patterns->count; i++)
		sha256_add_text(hash, patterns->items[i]);
}

void listing_fingerprint(const struct listing *listing, struct sha256 *hash)
{
	const struct source_options *options = listing->options;

	sha256_add_number(hash, RULES_VERSION);
	sha256_add_text(hash, listing->into);
	hash_patterns(hash, &options->include);
	hash_patterns(hash, &options->exclude);
	sha256_add_number(hash, options->strip_components);
	sha256_add_number(hash, options->allow_lfs_pointers);
	sha256_add(hash, &listing->map_digest, sizeof(listing->map_digest));
	if (options->listed_includes || options->listed_excludes)
		sha256_add_number(hash, hash64_pair(options->listed_includes, options->listed_excludes));
	if (options->sample) {
		sha256_add_text(hash, options->sample);
		sha256_add_number(hash, options->seed);
	}
}

void listing_count_reused(struct listing *listing, uint64_t files)
{
	listing->files += files;
	listing->reused = true;
}

bool listing_needs_recall(const struct listing *listing)
{
	return listing->map && listing->reused;
}

void listing_recall(struct listing *listing, const struct entries *sorted)
{
	path_map_recall(listing->map, listing->into, sorted);
	listing->reused = false;
}

static bool refuse_empty(const struct listing *listing, const char *uri, struct error *err)
{
	const struct source_options *options = listing->options;

	if (listing->dropped && options->sample) {
		error_set(err, "source %s is empty after --sample %s: no files are left", uri, options->sample);
		return error_hint(err, "raise it, or try another --seed; files whose names share a stem count as one");
	}
	if (listing->dropped && (options->include.count || options->exclude.count || options->strip_components)) {
		error_set(err, "source %s is empty after the filters: no files are left", uri);
		return error_hint(err, "check --include%s%s, --exclude and --strip-components against its names",
				  options->include.count == 1 ? " " : "",
				  options->include.count == 1 ? options->include.items[0] : "");
	}
	error_set(err, "source %s is empty: it has no files", uri);
	return error_hint(err, "check the path, and that the data is mounted or has finished arriving");
}

bool listing_finish(struct listing *listing, const char *uri, struct error *err)
{
	const struct source_options *options = listing->options;

	if (atomic_exchange(&listing->finished, true))
		return true;
	for (size_t i = 0; i < COUNT_OF(private_dirs); i++)
		if (listing->met_private[i])
			report_notice(listing->report, "left out %s of %s", private_dirs[i], uri);
	if (!listing->files)
		return refuse_empty(listing, uri, err);
	if (!listing->map || listing->reused || path_map_check_used(listing->map, err))
		return true;
	/* What a filter kept the source from listing was never looked up. */
	if (!options->include.count && !options->exclude.count && !options->sample)
		return false;
	report_notice(listing->report, "%s", err->message);
	return true;
}

void listing_skip_finish(struct listing *listing)
{
	listing->finished = true;
}
