/* Which files are unpacked: a SOURCE that is an archive, and under --extract the archives inside a source. */
#include <string.h>

#include "../bake.h"
#include "databake/base/pool.h"
#include "databake/tree/path.h"

#define DETECT_THREADS 32

/* A file, or the parts of a split archive. */
struct candidate {
	struct entry **parts;
	size_t count;
	bool is_archive;
};

struct candidates {
	struct candidate *items;
	size_t count, capacity;
	const struct bake *bake;
};

static struct input *input_of(const struct bake *bake, const struct candidate *candidate)
{
	return &bake->inputs[candidate->parts[0]->rank];
}

static bool may_unpack(const struct bake *bake, const struct entry *file)
{
	const struct source_options *options = bake->inputs[file->rank].options;

	return file->source->lone ? options->unpack != UNPACK_NO || options->extract : options->extract > 0;
}

static bool detect(void *context, size_t index, struct error *err)
{
	const struct candidates *candidates = context;
	struct candidate *candidate = &candidates->items[index];

	candidate->is_archive = candidate->count > 1;
	return candidate->is_archive || !may_unpack(candidates->bake, candidate->parts[0]) ||
	       archive_detect(candidate->parts[0], &candidate->is_archive, err);
}

/* Sorts the files. */
static bool add_candidates(struct candidates *candidates, struct entries *files, struct error *err)
{
	entries_sort(files);
	for (size_t i = 0, parts; i < files->count; i += parts) {
		parts = 1;
		if (may_unpack(candidates->bake, files->items[i]) &&
		    !archive_count_parts(files->items + i, files->count - i, &parts, err))
			return false;
		LIST_PUSH(candidates, ((struct candidate){ files->items + i, parts }));
	}
	return true;
}

static int compare_candidates(const void *a, const void *b)
{
	const struct entry *left = ((const struct candidate *)a)->parts[0],
			   *right = ((const struct candidate *)b)->parts[0];

	return left->rank != right->rank ? left->rank - right->rank : path_compare(left->path, right->path);
}

static bool check_several(const struct candidates *candidates, struct error *err)
{
	size_t archives = 0, undecided = 0;

	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = &candidates->items[i];
		const struct source_options *options = input_of(candidates->bake, candidate)->options;

		if (candidate->is_archive && candidate->parts[0]->source->lone) {
			archives++;
			undecided += options->unpack == UNPACK_LONE && !options->extract;
		}
	}
	if (archives < 2 || !undecided)
		return true;
	error_of_kind(err, ERROR_USAGE, "%zu of the sources are archives, which could be data or its wrapping",
		      archives);
	return error_hint(err, "add --unpack to merge their content, or --no-unpack to keep them as files (in a "
			       "recipe, `unpack: true` or `no-unpack: true`)");
}

static bool matches_archive(const char *pattern, const struct candidate *candidate)
{
	return candidate->is_archive && !candidate->parts[0]->source->lone &&
	       path_matches(pattern, candidate->parts[0]->path, false);
}

/* An --include that names archives picks among them. One that names none is meant for their members. */
static bool includes_only_archives(const struct strings *patterns, const struct candidate *candidates, size_t count)
{
	for (size_t p = 0; p < patterns->count; p++) {
		size_t i = 0;

		while (i < count && !matches_archive(patterns->items[p], &candidates[i]))
			i++;
		if (i == count)
			return false;
	}
	return patterns->count > 0;
}

static bool add_stream(struct bake *bake, const struct candidate *candidate, bool only_included, struct error *err)
{
	struct input *input = input_of(bake, candidate);
	const struct source_options *options = input->options;
	const struct entry *first = candidate->parts[0];
	bool named = first->source->lone && options->unpack != UNPACK_NO;
	struct stream stream = { .input = input, .is_archive = candidate->is_archive };

	for (size_t i = 0; i < options->include.count; i++)
		stream.included |= matches_archive(options->include.items[i], candidate);
	if (stream.is_archive && only_included && !stream.included)
		return true;
	if (stream.is_archive) {
		stream.folder = named ? string_copy("") : archive_stem(first->path);
		stream.nested = options->extract - !named;
	}
	for (size_t i = 0; i < candidate->count; i++) {
		struct input *owner = &bake->inputs[candidate->parts[i]->rank];

		LIST_PUSH(&stream.parts, candidate->parts[i]);
		/* A SOURCE that is a later part of a split archive has no files of its own. */
		if (owner != input)
			listing_skip_finish(owner->listing);
	}
	if (stream.is_archive && named && options->unpack == UNPACK_LONE && !first->source->once)
		report_notice(bake->report, "unpacking %s; --no-unpack would keep it as one file", input->pin.uri);
	stream.matched = filter_of(options).matched;
	LIST_PUSH(&bake->streams, stream);
	input->streamed = true;
	if (stream.is_archive && !input->unpacker)
		input->unpacker = unpacker_open(options, &bake->context, bake->prefetch, err);
	return !stream.is_archive || input->unpacker;
}

static bool place_file(struct input *input, const struct entry *file, struct error *err)
{
	SCOPED(buffer) path = { 0 };
	struct entry entry = *file;

	if (!listing_place(input->listing, &entry, listing_filter(input->listing), &path, err))
		return false;
	if (path.size)
		tree_add(listing_placed(input->listing), &entry);
	return true;
}

/* The candidates are all of one input. */
static bool assign(struct bake *bake, const struct candidate *candidates, size_t count, struct error *err)
{
	struct input *input = input_of(bake, candidates);
	bool only_included = includes_only_archives(&input->options->include, candidates, count);

	for (size_t i = 0; i < count; i++) {
		const struct entry *file = candidates[i].parts[0];

		if (candidates[i].is_archive || file->size == SIZE_UNKNOWN
			    ? !add_stream(bake, &candidates[i], only_included, err)
			    : !place_file(input, file, err))
			return false;
	}
	return true;
}

static bool choose(struct bake *bake, struct candidates *candidates, struct entries *named, struct error *err)
{
	for (size_t i = 0; i < bake->options->sources.count; i++) {
		struct entries *held = &listing_held(bake->inputs[i].listing)->entries;

		if (held->count == 1 && held->items[0]->source->lone)
			LIST_PUSH(named, held->items[0]);
		else if (!add_candidates(candidates, held, err))
			return false;
	}
	if (!add_candidates(candidates, named, err))
		return false;
	if (candidates->count)
		qsort(candidates->items, candidates->count, sizeof(*candidates->items), compare_candidates);
	if (!pool_each(DETECT_THREADS, candidates->count, detect, candidates, err) || !check_several(candidates, err))
		return false;
	for (size_t start = 0, end = 0; start < candidates->count; start = end) {
		while (end < candidates->count &&
		       input_of(bake, &candidates->items[end]) == input_of(bake, &candidates->items[start]))
			end++;
		if (!assign(bake, candidates->items + start, end - start, err))
			return false;
	}
	return true;
}

bool unpack_choose(struct bake *bake, struct error *err)
{
	struct candidates candidates = { .bake = bake };
	SCOPED(entries) named = { 0 };
	bool ok = choose(bake, &candidates, &named, err);

	free(candidates.items);
	return ok;
}
