/* Entries that cannot both be in the tree. */
#include <string.h>

#include "bake.h"
#include "databake/tree/path.h"

#define COMPARE_STEP (256 * KiB)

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

static bool same_content(const struct bake *bake, const struct entry *a, const struct entry *b, bool *same,
			 struct error *err)
{
	struct digest left, right;

	*same = a->type == b->type && a->size == b->size;
	if (*same && a->type == ENTRY_SYMLINK)
		*same = strcmp(a->target, b->target) == 0;
	/* A dry run keeps no content to compare. */
	if (!*same || !a->size || bake->options->dry_run)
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
 * `upper` lies above *winner. *differs says whether the winner's content is not that of `upper`. Of two equals the
 * upper stays, but with the rank that would have won, since a source that lies between them may have yet to be met.
 */
static bool resolve_pair(const struct bake *bake, struct entry **winner, struct entry *upper, bool *differs,
			 struct error *err)
{
	struct entry *lower = *winner;
	struct entry *first = comes_before(lower, upper) ? lower : upper, *last = first == lower ? upper : lower;
	int rule = bake->inputs[last->rank].options->on_conflict;
	bool same;

	if ((lower->type == ENTRY_FOLDER) != (upper->type == ENTRY_FOLDER))
		return refuse(first, last, "is both a folder and a file", "leave one out with --exclude", err);
	if (!same_content(bake, lower, upper, &same, err))
		return false;
	if (rule == CONFLICT_FAIL)
		rule = bake->inputs[first->rank].options->on_conflict;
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

bool conflicts_resolve(const struct bake *bake, struct entries *sorted, struct entries *covered, struct error *err)
{
	size_t kept = 0;

	for (size_t i = 0; i < sorted->count;) {
		struct entry *winner = sorted->items[i++], *before = kept ? sorted->items[kept - 1] : NULL;
		bool differs = false;

		for (; i < sorted->count && strcmp(sorted->items[i]->path, winner->path) == 0; i++)
			if (!resolve_pair(bake, &winner, sorted->items[i], &differs, err))
				return false;
		if (before && before->type != ENTRY_FOLDER && path_is_beneath(winner->path, before->path))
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

void conflicts_drop_implied_folders(struct entries *sorted)
{
	size_t kept = 0;

	for (size_t i = 0; i < sorted->count; i++)
		if (i + 1 == sorted->count || !path_is_beneath(sorted->items[i + 1]->path, sorted->items[i]->path))
			sorted->items[kept++] = sorted->items[i];
	sorted->count = kept;
}
