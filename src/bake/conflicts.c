#include "conflicts.h"

#include <string.h>

#include "databake/tree/path.h"
#include "layer_source.h"

#define COMPARE_STEP (256 * KiB)

static int compare_origins(const void *a, const void *b)
{
	const struct entry *left = *(struct entry *const *)a, *right = *(struct entry *const *)b;

	return left->rank != right->rank ? left->rank - right->rank : strcmp(left->origin, right->origin);
}

/* A source lists its files in no fixed order, which must not decide between two of them that get the same path. */
void conflicts_sort_listed(struct entries *entries)
{
	entries_sort(entries);
	for (size_t start = 0, end = 1; start < entries->count; start = end++) {
		while (end < entries->count && strcmp(entries->items[end]->path, entries->items[start]->path) == 0)
			end++;
		if (end - start > 1)
			qsort(entries->items + start, end - start, sizeof(*entries->items), compare_origins);
	}
}

static bool hash_of(const struct entry *file, struct digest *digest, struct error *err)
{
	AUTO_FREE char *bytes = memory_resize(NULL, MIN(file->size, COMPARE_STEP), 1);
	AUTO(reader) *reader = NULL;
	struct sha256 hash;
	ssize_t got;

	if (layer_source_is_consumed(file)) {
		*digest = *file->sha256;
		return true;
	}
	sha256_begin(&hash);
	reader = source_read(file, err);
	while ((got = reader ? reader_read(reader, bytes, MIN(file->size, COMPARE_STEP), err) : -1) > 0)
		sha256_add(&hash, bytes, (size_t)got);
	*digest = sha256_end(&hash);
	return got == 0;
}

static bool same_content(const struct build_options *options, const struct entry *a, const struct entry *b, bool *same,
			 struct error *err)
{
	struct digest left, right;

	*same = a->type == b->type && a->size == b->size;
	if (*same && a->type == ENTRY_SYMLINK)
		*same = strcmp(a->target, b->target) == 0;
	/* A dry run keeps no content to compare. */
	if (!*same || !a->size || options->dry_run)
		return true;
	if (!hash_of(a, &left, err) || !hash_of(b, &right, err))
		return false;
	*same = digest_equal(&left, &right);
	return true;
}

static bool refuse(const struct entry *a, const struct entry *b, const char *problem, const char *hint,
		   struct error *err)
{
	AUTO_FREE char *one = source_describe(a), *other = source_describe(b);

	error_set(err, "%s %s: %s, and %s", a->path, problem, one, other);
	return error_hint(err, "%s", hint);
}

static bool comes_before(const struct entry *a, const struct entry *b)
{
	return a->rank != b->rank ? a->rank < b->rank : a->archive <= b->archive;
}

/*
 * Chooses between *winner and `upper`, which lies above it. *differs says whether the winner's content is not that of
 * `upper`. If the two are equal, `upper` is kept, but with the rank of the one that would have won: a third entry,
 * whose rank lies between theirs, may still follow.
 */
static bool resolve_pair(const struct build_options *options, struct entry **winner, struct entry *upper, bool *differs,
			 struct error *err)
{
	struct entry *lower = *winner;
	struct entry *first = comes_before(lower, upper) ? lower : upper, *last = first == lower ? upper : lower;
	int rule = options->sources.items[last->rank].on_conflict;
	bool same;

	if ((lower->type == ENTRY_DIR) != (upper->type == ENTRY_DIR))
		return refuse(first, last, "is both a directory and a file", "leave one out with --exclude", err);
	if (!same_content(options, lower, upper, &same, err))
		return false;
	if (rule == CONFLICT_FAIL)
		rule = options->sources.items[first->rank].on_conflict;
	if (!same && rule == CONFLICT_FAIL)
		return refuse(first, last, "is given different content by two sources",
			      "choose with --on-conflict first or last, or keep them apart with --into", err);
	*winner = rule == CONFLICT_FIRST ? first : last;
	if (same) {
		upper->rank = (*winner)->rank;
		*winner = upper;
	}
	*differs = *winner != upper;
	(*differs ? upper : lower)->shadowed = true;
	return true;
}

bool conflicts_resolve(const struct build_options *options, struct entries *sorted, struct entries *covered,
		       struct error *err)
{
	size_t kept = 0;

	for (size_t i = 0; i < sorted->count;) {
		struct entry *winner = sorted->items[i++], *before = kept ? sorted->items[kept - 1] : NULL;
		bool differs = false;

		for (; i < sorted->count && strcmp(sorted->items[i]->path, winner->path) == 0; i++)
			if (!resolve_pair(options, &winner, sorted->items[i], &differs, err))
				return false;
		if (before && before->type != ENTRY_DIR && path_is_beneath(winner->path, before->path))
			return refuse(before, winner,
				      before->type == ENTRY_FILE ? "is a file, yet has a path beneath it"
								 : "is a symlink, yet has a path beneath it",
				      "leave one out with --exclude", err);
		if (differs && covered)
			LIST_PUSH(covered, winner);
		sorted->items[kept++] = winner;
	}
	sorted->count = kept;
	return true;
}

void conflicts_drop_implied_dirs(struct entries *sorted)
{
	size_t kept = 0;

	for (size_t i = 0; i < sorted->count; i++)
		if (i + 1 == sorted->count || !path_is_beneath(sorted->items[i + 1]->path, sorted->items[i]->path))
			sorted->items[kept++] = sorted->items[i];
	sorted->count = kept;
}
