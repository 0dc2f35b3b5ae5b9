#include "streams.h"

#include <string.h>
#include <strings.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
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
	struct inputs *inputs;
	const struct source_context *context;
	struct prefetch *prefetch;
};

static struct input *input_of(const struct inputs *inputs, const struct candidate *candidate)
{
	return &inputs->items[candidate->parts[0]->rank];
}

static bool may_unpack(const struct inputs *inputs, const struct entry *file)
{
	const struct source_options *options = inputs->items[file->rank].options;

	return file->source->lone ? options->unpack != UNPACK_NO || options->extract : options->extract > 0;
}

static bool detect(void *context, size_t index, struct error *err)
{
	const struct candidates *candidates = context;
	struct candidate *candidate = &candidates->items[index];

	candidate->is_archive = candidate->count > 1;
	return candidate->is_archive || !may_unpack(candidates->inputs, candidate->parts[0]) ||
	       archive_detect(candidate->parts[0], &candidate->is_archive, err);
}

static bool is_checksum(const struct entry *file)
{
	static const char *const endings[] = { ".md5",       ".md5sum", ".sha1", ".sha256",
					       ".sha256sum", ".sha512", ".sig",  ".asc" };
	const char *dot = strrchr(file->origin, '.');

	for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
		if (!strcasecmp(dot, endings[i]))
			return true;
	return false;
}

/* The parts of an archive must be neighbours, though each may have a checksum beside it. */
static void sort_files(struct entries *files)
{
	struct entries checksums = { 0 };
	size_t count = 0;

	entries_sort(files);
	for (size_t i = 0; i < files->count; i++) {
		if (is_checksum(files->items[i]))
			LIST_PUSH(&checksums, files->items[i]);
		else
			files->items[count++] = files->items[i];
	}
	for (size_t i = 0; i < checksums.count; i++)
		files->items[count++] = checksums.items[i];
	free(checksums.items);
}

static bool add_candidates(struct candidates *candidates, struct entries *files, struct error *err)
{
	sort_files(files);
	for (size_t i = 0, parts; i < files->count; i += parts) {
		parts = 1;
		if (may_unpack(candidates->inputs, files->items[i]) &&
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
		const struct source_options *options = input_of(candidates->inputs, candidate)->options;

		if (candidate->is_archive && candidate->parts[0]->source->lone) {
			archives++;
			undecided += options->unpack == UNPACK_LONE && !options->extract;
		}
	}
	if (archives < 2 || !undecided)
		return true;
	error_of_kind(err, ERROR_USAGE, "%zu of the sources are archives, which could be unpacked or kept as files",
		      archives);
	return error_hint(err, "add --unpack to merge their content, or --no-unpack to keep them as files (in a "
			       "recipe, `unpack: true` or `no-unpack: true`)");
}

struct archive_query {
	const char *path;
	bool *matched; /* for each include; may be NULL */
	bool found;
};

static bool note_include(void *context, const char *pattern, size_t id)
{
	struct archive_query *query = context;

	if (!path_matches(pattern, query->path, false))
		return false;
	if (query->matched)
		query->matched[id] = true;
	query->found = true;
	return false;
}

static bool is_included_archive(const struct input *input, const struct candidate *candidate, bool *matched)
{
	struct archive_query query = { candidate->parts[0]->path };

	query.matched = matched;
	if (candidate->is_archive && !candidate->parts[0]->source->lone)
		pattern_set_search(listing_filter(input->listing)->includes, query.path, note_include, &query);
	return query.found;
}

/* An --include that names archives picks among them. One that names none is meant for their members. */
static bool includes_only_archives(const struct input *input, const struct candidate *candidates, size_t count)
{
	size_t patterns = input->options->include.count;
	AUTO_FREE bool *matched = memory_zeroed(patterns, sizeof(*matched));

	for (size_t i = 0; i < count; i++)
		is_included_archive(input, &candidates[i], matched);
	return patterns && !memchr(matched, false, patterns);
}

static void add_stream(struct streams *streams, const struct candidates *all, const struct candidate *candidate,
		       bool only_included)
{
	struct input *input = input_of(all->inputs, candidate);
	const struct source_options *options = input->options;
	const struct entry *first = candidate->parts[0];
	bool named = first->source->lone && options->unpack != UNPACK_NO;
	struct stream stream = { .input = input,
				 .number = (uint32_t)streams->count + 1,
				 .is_archive = candidate->is_archive };
	bool included = is_included_archive(input, candidate, NULL);

	if (stream.is_archive && only_included && !included)
		return;
	if (stream.is_archive) {
		stream.dir = named ? string_copy("") : archive_stem(first->path);
		stream.nested = options->extract - !named;
	}
	for (size_t i = 0; i < candidate->count; i++) {
		struct input *owner = &all->inputs->items[candidate->parts[i]->rank];

		LIST_PUSH(&stream.parts, candidate->parts[i]);
		/* A SOURCE that is a later part of a split archive has no files of its own. */
		if (owner != input)
			listing_skip_finish(owner->listing);
	}
	if (stream.is_archive && named && options->unpack == UNPACK_LONE && !first->source->once)
		report_notice(all->context->report, "unpacking %s; --no-unpack would keep it as one file",
			      input->pin.uri);
	stream.filter = filter_share(listing_filter(input->listing));
	stream.filter.included = included;
	LIST_PUSH(streams, stream);
	input->streamed = true;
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

static bool is_left_unread(const struct candidates *all, const struct candidate *candidate)
{
	const struct source *source = candidate->parts[0]->source;

	return candidate->is_archive && all->context->is_dry_run && !all->context->reads_archives && source->is_web &&
	       !source->lone;
}

/* The filters may be meant for its members, so only an --exclude drops it. */
static bool place_unread(struct input *input, const struct candidate *candidate, struct error *err)
{
	struct filter filter = filter_share(listing_filter(input->listing));
	SCOPED(buffer) path = { 0 };
	bool ok = true;

	filter.included = true;
	for (size_t i = 0; ok && i < candidate->count; i++) {
		struct entry entry = *candidate->parts[i];

		entry.size = entry.size == SIZE_UNKNOWN ? 0 : entry.size;
		if ((ok = listing_place(input->listing, &entry, &filter, &path, err)) && path.size)
			tree_add(listing_placed(input->listing), &entry);
	}
	free(filter.matched);
	listing_skip_finish(input->listing);
	return ok;
}

/* Makes a stream or a placed file of each candidate. They are all of one input. */
static bool assign(struct streams *streams, const struct candidates *all, const struct candidate *candidates,
		   size_t count, struct error *err)
{
	struct input *input = input_of(all->inputs, candidates);
	bool only_included = includes_only_archives(input, candidates, count);
	size_t first = streams->count, unread = 0;
	struct unpacker *unpacker = NULL;

	for (size_t i = 0; i < count; i++) {
		const struct entry *file = candidates[i].parts[0];

		if (is_left_unread(all, &candidates[i])) {
			if (only_included && !is_included_archive(input, &candidates[i], NULL))
				continue;
			if (!place_unread(input, &candidates[i], err))
				return false;
			unread++;
		} else if (candidates[i].is_archive || file->size == SIZE_UNKNOWN) {
			add_stream(streams, all, &candidates[i], only_included);
		} else if (!place_file(input, file, err)) {
			return false;
		}
	}
	if (unread)
		report_notice(all->context->report,
			      "the plan shows %zu archive%s as files; --read-archives would download and unpack them",
			      unread, text_plural(unread));
	for (size_t i = first; i < streams->count; i++) {
		if (streams->items[i].is_archive && !unpacker) {
			if (!(unpacker = unpacker_open(input->options, all->context, all->prefetch, err)))
				return false;
			LIST_PUSH(&streams->unpackers, unpacker);
		}
		streams->items[i].unpacker = unpacker;
	}
	return true;
}

static bool choose(struct streams *streams, struct candidates *candidates, struct entries *named, struct error *err)
{
	for (size_t i = 0; i < candidates->inputs->count; i++) {
		struct entries *held = &listing_held(candidates->inputs->items[i].listing)->entries;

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
		while (end < candidates->count && input_of(candidates->inputs, &candidates->items[end]) ==
							  input_of(candidates->inputs, &candidates->items[start]))
			end++;
		if (!assign(streams, candidates, candidates->items + start, end - start, err))
			return false;
	}
	return true;
}

bool streams_choose(struct streams *streams, struct inputs *inputs, const struct source_context *context,
		    struct prefetch *prefetch, struct error *err)
{
	struct candidates candidates = { .inputs = inputs, .context = context, .prefetch = prefetch };
	SCOPED(entries) named = { 0 };
	bool ok = choose(streams, &candidates, &named, err);

	free(candidates.items);
	return ok;
}

uint64_t streams_size(const struct streams *streams)
{
	uint64_t size = 0;

	for (size_t i = 0; i < streams->count; i++)
		for (size_t j = 0; j < streams->items[i].parts.count; j++) {
			if (streams->items[i].parts.items[j]->size == SIZE_UNKNOWN)
				return SIZE_UNKNOWN;
			size += streams->items[i].parts.items[j]->size;
		}
	return size;
}

void stream_hash_handling(const struct stream *stream, struct sha256 *hash)
{
	const struct source_options *options = stream->input->options;

	listing_fingerprint(stream->input->listing, hash);
	sha256_add_text(hash, options->charset);
	sha256_add_text(hash, stream->dir);
	sha256_add_number(hash, (uint64_t)options->on_conflict);
	sha256_add_number(hash, stream->nested << 2 | stream->is_archive << 1 | stream->filter.included);
	sha256_add_number(hash, stream->parts.count);
}

void streams_release(struct streams *streams)
{
	for (size_t i = 0; i < streams->count; i++) {
		entries_release(&streams->items[i].parts);
		free(streams->items[i].dir);
		free(streams->items[i].filter.matched);
	}
	for (size_t i = 0; i < streams->unpackers.count; i++)
		unpacker_close(streams->unpackers.items[i]);
	free(streams->items);
	free(streams->unpackers.items);
}
