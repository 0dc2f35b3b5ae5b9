#include "walk.h"

#include <string.h>

#include "../checkout.h"
#include "../conflicts.h"
#include "../late_layers.h"
#include "databake/tree/path.h"
#include "empty_dirs.h"
#include "orphan_links.h"

/* A hard link to a file of an earlier layer. It waits for the group's end, when that file can be read back. */
struct late_link {
	struct entry *link;
	const struct entry *file;
};

struct walker {
	const struct settings *settings;
	struct layer_jobs *jobs;
	const struct stream *stream;
	struct source *names; /* names the archive in messages about members that have no content */
	struct tree tree;
	struct path_set paths;
	struct empty_dirs dirs;
	struct outputs outputs; /* that the members of the current archive name */
	struct layer_builder builder;
	size_t layer_start; /* position in the tree of the open layer's first member */
	struct buffer path;
	struct {
		struct late_link *items;
		size_t count, capacity;
	} late;
	struct orphan_links orphans;
	uint64_t member_number; /* in this pass over the current archive */
	uint64_t version_seed, ordinal, spooled_bytes;
	bool has_repeated_path;
};

static bool same_name(const char *a, const char *b)
{
	AUTO_FREE char *left = string_copy(a), *right = string_copy(b);
	struct error ignored;

	return path_clean(left, &ignored) && path_clean(right, &ignored) && strcmp(left, right) == 0;
}

/* A repeated member replaces the earlier one. Any other pair at one path is a conflict, and is resolved later. */
static struct entry *remember(struct walker *walker, const struct entry *entry)
{
	struct entry *kept = tree_add(&walker->tree, entry);
	struct entry *before = path_set_add_last(&walker->paths, &walker->tree.entries);

	if (!before || (before->type == ENTRY_DIR && kept->type == ENTRY_DIR))
		return kept;
	walker->has_repeated_path = true;
	if (before->archive == kept->archive && before->type != ENTRY_DIR && kept->type != ENTRY_DIR &&
	    same_name(before->origin, kept->origin))
		before->shadowed = true;
	return kept;
}

static bool add_to_layer(struct walker *walker, struct entry *entry, struct reader *content, struct error *err)
{
	size_t layers = walker->builder.stack->layers.count;

	if (!layer_builder_add(&walker->builder, entry, content, walker->names->uri, err))
		return false;
	if (walker->builder.stack->layers.count != layers)
		walker->layer_start = walker->tree.entries.count - 1;
	walker->spooled_bytes += content ? entry->size : 0;
	return true;
}

static bool refuse_link(const struct entry *link, const char *target, struct error *err)
{
	AUTO_FREE char *name = source_describe(link);

	error_set(err, "%s is a hard link to %s, which is not an earlier file of the image", name, target);
	return error_hint(err, "a pipe cannot be read again, so there a filter must take both or neither");
}

static void copy_content_of(struct entry *link, const struct entry *file)
{
	link->source = file->source;
	link->locator = file->locator;
	link->version = file->version;
	link->sha256 = file->sha256;
}

static bool add_link(struct walker *walker, struct entry *link, const char *target, struct error *err)
{
	SCOPED(buffer) path = { 0 };
	size_t position = 0;
	struct entry *file;

	if (listing_locate(walker->stream->input->listing, target, &path))
		position = path_set_find(&walker->paths, path.data);
	file = position ? walker->tree.entries.items[position - 1] : NULL;
	if (!file || file->type == ENTRY_DIR || file->archive != link->archive || !same_name(file->origin, target))
		return orphan_links_add(&walker->orphans, link->origin, target, walker->tree.entries.count) ||
		       refuse_link(link, target, err);
	if (same_name(link->origin, target))
		return true;
	link->type = file->type;
	link->size = file->size;
	link->executable = file->executable;
	link->target = file->type == ENTRY_SYMLINK ? file->target : NULL;
	if (!link->size)
		return add_to_layer(walker, remember(walker, link), NULL, err);
	/* A file that is itself a waiting link has no content to share yet. */
	if (walker->builder.layer && position > walker->layer_start && file->source != walker->names) {
		if (layer_builder_fits(&walker->builder, link)) {
			copy_content_of(link, file);
			return add_to_layer(walker, remember(walker, link), NULL, err);
		}
		/* In an open layer, a later member could still replace the file before it is stored. */
		if (!layer_builder_close(&walker->builder, err))
			return false;
	}
	LIST_PUSH(&walker->late, ((struct late_link){ remember(walker, link), file }));
	return true;
}

/*
 * The checksum of a whole archive is checked at its end, when some of its layers are stored already. If it fails, a
 * later build must not reuse those layers for the intact archive, which has the same fingerprint. So such members get
 * no version.
 */
static bool may_prove_damaged(const struct stream *stream, const struct member *member)
{
	for (size_t i = 0; i < stream->parts.count; i++)
		if (stream->parts.items[i]->sha256)
			return true;
	return member->content != NULL;
}

static bool add_member(struct walker *walker, const struct member *member, struct error *err)
{
	const uint64_t place[] = { walker->version_seed, walker->ordinal++ };
	struct entry entry = member->entry, *kept;
	SCOPED(buffer) text = { 0 };
	AUTO(reader) *content = NULL;

	entry.source = entry.source ? entry.source : walker->names;
	if (!listing_place(walker->stream->input->listing, &entry, &walker->stream->filter, &walker->path, err))
		return false;
	if (!walker->path.size) {
		if (!walker->stream->parts.items[0]->source->once)
			orphan_links_note_dropped(&walker->orphans, member, walker->member_number);
		return true;
	}
	entry.archive = walker->stream->number;
	entry.version =
		walker->version_seed && !may_prove_damaged(walker->stream, member) ? hash64(place, sizeof(place)) : 0;
	if (member->hard_link)
		return add_link(walker, &entry, member->hard_link, err);
	kept = remember(walker, &entry);
	if (entry.type == ENTRY_FILE && member->content)
		content = source_checked(&entry, reader_borrowed(member->content));
	if (walker->stream->is_archive && !checkout_read_member(&walker->outputs, &entry, content, &text, err))
		return false;
	if (content && text.data) {
		reader_close(content);
		content = reader_of_memory(text.data, text.size);
	}
	return add_to_layer(walker, kept, content, err);
}

static bool visit(void *context, const struct member *member, struct error *err)
{
	struct walker *walker = context;
	bool has_valid_name = empty_dirs_note(&walker->dirs, &member->entry);

	walker->member_number++;
	return empty_dirs_check_size(&walker->dirs, err) &&
	       ((member->entry.type == ENTRY_DIR && has_valid_name) || add_member(walker, member, err));
}

/* A later member of the first pass may have replaced the link. */
static bool is_replaced(const struct walker *walker, const struct orphan *orphan, size_t first_pass_end)
{
	SCOPED(buffer) path = { 0 };
	size_t position = listing_locate(walker->stream->input->listing, orphan->name, &path)
				  ? path_set_find(&walker->paths, path.data)
				  : 0;

	return position > orphan->noted_at && position <= first_pass_end &&
	       same_name(walker->tree.entries.items[position - 1]->origin, orphan->name);
}

struct second_pass {
	struct walker *walker;
	size_t first_pass_end, next;
};

/* The first of a member's orphans gets its content, and the others become links to that one. */
static bool visit_again(void *context, const struct member *member, struct error *err)
{
	struct second_pass *pass = context;
	struct walker *walker = pass->walker;
	const struct orphan_links *orphans = &walker->orphans;
	struct member renamed = *member;

	walker->member_number++;
	for (; pass->next < orphans->count && orphans->items[pass->next].member == walker->member_number;
	     pass->next++) {
		const struct orphan *orphan = &orphans->items[pass->next];

		renamed.entry.origin = orphan->name;
		if (is_replaced(walker, orphan, pass->first_pass_end))
			continue;
		if (!add_member(walker, &renamed, err))
			return false;
		renamed = (struct member){ .hard_link = renamed.entry.origin };
	}
	return true;
}

static bool add_orphans(struct walker *walker, const struct archive_input *input, struct error *err)
{
	if (!walker->orphans.count)
		return true;
	report_notice(walker->settings->report, "reading %s again, for hard links to files that are left out",
		      walker->names->uri);
	orphan_links_sort(&walker->orphans);
	walker->member_number = 0;
	return archive_walk(walker->stream->unpacker, input, visit_again,
			    &(struct second_pass){ walker, walker->tree.entries.count }, err);
}

static bool add_empty_dirs(struct walker *walker, struct error *err)
{
	const struct entries *dirs = &walker->dirs.tree.entries;

	for (size_t i = 0; i < dirs->count; i++)
		if (!dirs->items[i]->shadowed && !add_member(walker, &(struct member){ *dirs->items[i] }, err))
			return false;
	empty_dirs_release(&walker->dirs);
	return true;
}

static bool add_estimated(struct walker *walker, const struct entry *file, struct member *whole, struct error *err)
{
	if (!file->source->estimate(file, &whole->entry.size, err) || !add_member(walker, whole, err))
		return false;
	if (walker->path.size)
		walker->builder.layer->spool_size += whole->entry.size;
	return true;
}

static bool walk_archive(struct walker *walker, struct error *err)
{
	const struct stream *stream = walker->stream;
	struct archive_input input = { stream->parts.items, stream->parts.count, stream->dir, stream->nested };
	struct archive_input counted = input;
	struct report *report = walker->settings->report;
	const struct entries *all = &walker->tree.entries;
	size_t first = all->count;

	outputs_release(&walker->outputs);
	orphan_links_release(&walker->orphans);
	walker->member_number = 0;
	counted.progress = report && report->total_bytes ? report : NULL;
	if (!archive_walk(stream->unpacker, &counted, visit, walker, err) || !add_orphans(walker, &input, err) ||
	    !add_empty_dirs(walker, err))
		return false;
	return !walker->outputs.count ||
	       checkout_check_members(stream, &walker->outputs,
				      &(struct entries){ all->items + first, all->count - first }, walker->names->uri,
				      walker->settings->report, err);
}

static bool walk_stream(struct walker *walker, struct error *err)
{
	const struct stream *stream = walker->stream;
	const struct entry *first = stream->parts.items[0];
	struct member whole = {
		.entry = { .origin = first->origin, .size = first->size, .executable = first->executable }
	};
	AUTO(reader) *content = NULL;

	if (stream->is_archive)
		return walk_archive(walker, err);
	if (walker->settings->options->dry_run && first->source->estimate)
		return add_estimated(walker, first, &whole, err);
	whole.content = content = source_read(first, err);
	return content && add_member(walker, &whole, err);
}

/* Members that are opened later are counted then. */
static void count_fetched(struct walker *walker)
{
	const struct entries *parts = &walker->stream->parts;

	for (size_t i = 0; walker->spooled_bytes && i < parts->count; i++)
		REPORT_ADD(walker->settings->report, fetched_bytes,
			   parts->items[i]->size == SIZE_UNKNOWN ? walker->spooled_bytes : parts->items[i]->size);
	walker->spooled_bytes = 0;
}

static bool add_late_links(struct walker *walker, struct error *err)
{
	SCOPED(entries) links = { 0 };

	for (size_t i = 0; i < walker->late.count; i++) {
		const struct late_link *late = &walker->late.items[i];

		if (!late->file->source)
			return refuse_link(late->link, late->file->origin, err);
		copy_content_of(late->link, late->file);
		if (!late->link->shadowed)
			LIST_PUSH(&links, late->link);
	}
	entries_sort(&links);
	return conflicts_resolve(walker->settings->options, &links, NULL, err) &&
	       late_layers_add(walker->builder.stack, &links, walker->settings, walker->jobs, err);
}

/* Leaves a stack in which later layers simply hide earlier ones, so that it can be reused as it is. */
static bool finish(struct walker *walker, struct error *err)
{
	struct stack *stack = walker->builder.stack;
	bool ok;

	if (!layer_builder_close(&walker->builder, err))
		return false;
	if (!walker->late.count && !walker->has_repeated_path)
		return true;
	ok = layer_jobs_wait(walker->jobs, stack, err) && add_late_links(walker, err) &&
	     late_layers_resolve_conflicts(stack, walker->settings, walker->jobs, err);
	entries_release(&stack->visible);
	return ok;
}

static bool walk_all(struct walker *walker, const struct stream *streams, size_t count, struct error *err)
{
	for (walker->stream = streams; walker->stream < streams + count; walker->stream++) {
		const struct entry *first = walker->stream->parts.items[0];
		AUTO_FREE char *uri =
			walker->stream->is_archive ? source_describe(first) : string_copy(first->source->uri);

		walker->names = arena_alloc(&walker->tree.arena, sizeof(*walker->names));
		walker->names->uri = arena_string(&walker->tree.arena, uri, strlen(uri));
		if (!walk_stream(walker, err) || (first->source->lone && !input_finish(walker->stream->input, err)))
			return false;
		count_fetched(walker);
	}
	return finish(walker, err);
}

bool walk_streams(const struct stream *streams, size_t count, uint64_t first_size, const struct digest *fingerprint,
		  const struct unpack_context *context, struct stack *stack, struct error *err)
{
	struct walker walker = { context->settings, context->jobs, .builder = { context, stack, first_size } };
	bool ok;

	walker.version_seed = fingerprint ? hash64(fingerprint, sizeof(*fingerprint)) : 0;
	ok = walk_all(&walker, streams, count, err);
	arena_merge(&stack->arena, &walker.tree.arena);
	tree_release(&walker.tree);
	path_set_release(&walker.paths);
	empty_dirs_release(&walker.dirs);
	orphan_links_release(&walker.orphans);
	outputs_release(&walker.outputs);
	layer_builder_release(&walker.builder);
	buffer_release(&walker.path);
	free(walker.late.items);
	return ok;
}
