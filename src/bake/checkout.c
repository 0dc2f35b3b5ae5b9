#include "checkout.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define READ_THREADS 16

struct checkout {
	struct report *report;
	struct listing *listing;
	struct filter filter;
	const char *uri;
	struct tree present; /* by name in the source, with composed accents */
};

/* The caller frees it. */
static char *clean_name(const char *origin)
{
	char *name = string_copy(origin);
	struct error ignored;

	path_clean(name, &ignored);
	return name;
}

static char *comparable_name(const char *origin)
{
	AUTO_FREE char *name = clean_name(origin);
	char *composed = path_compose(name);

	return composed ? composed : TAKE(name);
}

static void add_present(struct checkout *checkout, const struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		const struct entry *entry = entries->items[i];
		AUTO_FREE char *name = comparable_name(entry->origin);

		tree_add(&checkout->present, &(struct entry){ .path = name, .type = entry->type, .size = entry->size });
	}
}

static const struct entry *find(const struct checkout *checkout, const char *name)
{
	const struct entries *present = &checkout->present.entries;
	size_t at = entries_search(present, name);

	return at < present->count && strcmp(present->items[at]->path, name) == 0 ? present->items[at] : NULL;
}

/* Whether the name is, or lies beneath, a symlink. symlinks_check() decides whether that leads anywhere. */
static bool passes_link(const struct checkout *checkout, const char *name)
{
	for (size_t end = 0; name[end];) {
		end += 1 + strcspn(name + end + 1, "/");

		AUTO_FREE char *above = string_copy_n(name, end);
		const struct entry *found = find(checkout, above);

		if (found && found->type == ENTRY_SYMLINK)
			return true;
	}
	return false;
}

struct tally {
	uint64_t files, empty;
};

/* Counts the files at or beneath a name, up to `max`. */
static struct tally count_files(const struct checkout *checkout, const char *name, uint64_t max)
{
	const struct entries *present = &checkout->present.entries;
	struct tally tally = { 0 };

	for (size_t i = entries_search(present, name); i < present->count && tally.files < max; i++) {
		const struct entry *entry = present->items[i];

		if (strcmp(entry->path, name) != 0 && !path_is_beneath(entry->path, name))
			break;
		tally.files += entry->type != ENTRY_DIR;
		tally.empty += entry->type == ENTRY_FILE && !entry->size;
	}
	return tally;
}

/* An archive within an archive shows only as what it unpacks to. */
static bool was_unpacked(const struct checkout *checkout, const char *name)
{
	AUTO_FREE char *stem = archive_stem(name);

	return checkout->filter.options->extract && strcmp(stem, name) != 0 &&
	       (count_files(checkout, stem, 1).files || listing_left_out_beneath(checkout->listing, stem));
}

static bool is_missing(const struct checkout *checkout, const struct output *output, const char *name)
{
	uint64_t expected = MAX(output->files, 1);
	struct tally found = count_files(checkout, name, expected + 1);
	/* Empty files are only placeholders for an output that has a size. */
	uint64_t files = output->size && found.empty == found.files && found.files <= expected ? 0 : found.files;

	if (!listing_would_take(checkout->listing, &checkout->filter, name, output->kind != OUTPUT_DVC_FILE) ||
	    listing_left_out_beneath(checkout->listing, name) || passes_link(checkout, name))
		return false;
	/* The user may have removed some files, and not yet told DVC. */
	if (files && files < output->files && !checkout->filter.options->extract)
		report_warning(checkout->report,
			       "%s in %s has %s of the %s files that %s counts; `dvc pull` restores them", name,
			       checkout->uri, text_of_count(files).text, text_of_count(output->files).text,
			       output->pointer);
	/* Git makes a directory for every submodule, so without one the entry in .gitmodules is a leftover. */
	return !files && !was_unpacked(checkout, name) && (output->kind != OUTPUT_SUBMODULE || find(checkout, name));
}

static bool refuse(const struct checkout *checkout, const struct output *output, const char *name, struct error *err)
{
	const char *fetch = "run `dvc pull` in a clone, and bake that directory";

	if (output->kind == OUTPUT_SUBDATASET) {
		error_set(err, "%s in %s is a DataLad subdataset that is not installed", name, checkout->uri);
		fetch = "run `datalad get --recursive .` in a clone, and bake that directory";
	} else if (output->kind == OUTPUT_SUBMODULE) {
		error_set(err, "%s in %s is a Git submodule that is not checked out", name, checkout->uri);
		fetch = "run `git submodule update --init --recursive` in a clone, and bake that directory";
	} else {
		error_set(err, "%s in %s is a DVC pointer, and %s, the data that it stands for, is absent or empty",
			  output->pointer, checkout->uri, name);
	}
	return error_hint(err, "%s; --exclude leaves %s out, and " POINTERS_HINT, fetch, name);
}

static bool check(struct checkout *checkout, const struct outputs *outputs, struct error *err)
{
	bool ok = true;

	entries_sort(&checkout->present.entries);
	for (size_t i = 0; ok && i < outputs->count; i++) {
		AUTO_FREE char *written = outputs_locate(outputs, &outputs->items[i]);
		AUTO_FREE char *name = written ? comparable_name(written) : NULL;

		if (name && is_missing(checkout, &outputs->items[i], name))
			ok = refuse(checkout, &outputs->items[i], name, err);
	}
	tree_release(&checkout->present);
	return ok;
}

/* `content` may be NULL. */
static bool read_whole(const struct entry *file, struct reader *content, struct buffer *text, struct error *err)
{
	AUTO(reader) *opened = content ? NULL : source_read(file, err);

	return (content || opened) && reader_all(content ? content : opened, text, OUTPUTS_FILE_LIMIT, err);
}

static void add_outputs(struct outputs *outputs, const struct entry *file, const struct buffer *text)
{
	AUTO_FREE char *name = clean_name(file->origin);

	outputs_read(outputs, name, text);
}

static bool is_worth_reading(const struct entry *file)
{
	return file->type == ENTRY_FILE && file->size && outputs_may_be_in(file->origin) &&
	       (file->size <= OUTPUTS_FILE_LIMIT || file->size == SIZE_UNKNOWN);
}

bool checkout_read_member(struct outputs *outputs, const struct entry *member, struct reader *content,
			  struct buffer *text, struct error *err)
{
	if (!member->refuse_pointer || member->size == SIZE_UNKNOWN || !is_worth_reading(member))
		return true;
	if (!read_whole(member, content, text, err))
		return false;
	add_outputs(outputs, member, text);
	return true;
}

bool checkout_check_members(const struct stream *stream, const struct outputs *outputs, const struct entries *members,
			    const char *uri, struct report *report, struct error *err)
{
	struct checkout checkout = { report, stream->input->listing, stream->filter, uri };

	add_present(&checkout, members);
	return check(&checkout, outputs, err);
}

struct reading {
	struct entries files;
	pthread_mutex_t lock;
	struct outputs *outputs;
};

static bool read_listed(void *context, size_t index, struct error *err)
{
	struct reading *reading = context;
	const struct entry *file = reading->files.items[index];
	SCOPED(buffer) text = { 0 };

	/* If the server gave no size, a file may turn out too large to be a pointer. */
	if (!read_whole(file, NULL, &text, err))
		return file->size == SIZE_UNKNOWN && text.size > OUTPUTS_FILE_LIMIT / 2;
	pthread_mutex_lock(&reading->lock);
	add_outputs(reading->outputs, file, &text);
	pthread_mutex_unlock(&reading->lock);
	return true;
}

static void choose_files(const struct checkout *checkout, const struct entries *entries, struct entries *chosen)
{
	for (size_t i = 0; i < entries->count; i++)
		if (is_worth_reading(entries->items[i]) &&
		    listing_would_take(checkout->listing, &checkout->filter, entries->items[i]->origin, false))
			LIST_PUSH(chosen, entries->items[i]);
}

bool checkout_check_listed(const struct input *input, const struct settings *settings, struct error *err)
{
	struct checkout checkout = { settings->report, input->listing, *listing_filter(input->listing),
				     input->pin.uri };
	const struct entries *placed = &listing_placed(input->listing)->entries;
	const struct entries *held = &listing_held(input->listing)->entries;
	const struct source *source = input->source;
	SCOPED(outputs) outputs = { 0 };
	struct reading reading = { .lock = PTHREAD_MUTEX_INITIALIZER, .outputs = &outputs };
	bool ok;

	/*
	 * A base image was checked when it was baked. A single file among several sources may have its data in another.
	 */
	if (input->options->allow_lfs_pointers || !source || source->once ||
	    (source->lone && settings->options->sources.count > 1))
		return true;
	choose_files(&checkout, placed, &reading.files);
	choose_files(&checkout, held, &reading.files);
	ok = pool_each(READ_THREADS, reading.files.count, read_listed, &reading, err);
	entries_release(&reading.files);
	if (!ok || !outputs.count)
		return ok;
	add_present(&checkout, placed);
	add_present(&checkout, held);
	return check(&checkout, &outputs, err);
}
