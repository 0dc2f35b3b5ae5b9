/* Walks an archive that lies in memory, as a file or as a pipe. For unit tests and fuzzers. */
#pragma once

#include "databake/archive/archive.h"

struct memory_archive {
	struct source source; /* set `once` for a pipe, `remote` for a server */
	const char *name;
	const uint8_t *data;
	size_t size;
	unsigned nested;
	uint64_t content_limit; /* of all members together; 0 is none */

	_Atomic uint64_t requests;
	uint64_t content_bytes;
	struct buffer listing; /* a line for each member, and then its content or target */
};

static inline struct reader *memory_archive_open(struct source *self, const struct entry *entry, uint64_t offset,
						 uint64_t length, struct error *err)
{
	struct memory_archive *archive = (struct memory_archive *)self;

	(void)entry;
	(void)err;
	if (offset > archive->size || (length != SIZE_UNKNOWN && length > archive->size - offset))
		abort();
	archive->requests++;
	return reader_of_memory(archive->data + offset, MIN(length, archive->size - offset));
}

static inline bool memory_archive_visit(void *context, const struct member *member, struct error *err)
{
	struct memory_archive *archive = context;
	const struct entry *entry = &member->entry;

	buffer_format(&archive->listing, "%s\n", entry->origin);
	if (entry->type == ENTRY_SYMLINK)
		buffer_add_string(&archive->listing, entry->target);
	if (entry->type != ENTRY_FILE || member->hard_link)
		return true;
	AUTO(reader) *opened = entry->source ? source_read(entry, err) : NULL;
	struct reader *content = entry->source ? opened : member->content;
	size_t before = archive->listing.size;
	size_t limit = archive->content_limit ? archive->content_limit - archive->content_bytes : GiB;

	if (!content || !reader_all(content, &archive->listing, limit, err))
		return false;
	size_t size = archive->listing.size - before;
	if (entry->size != SIZE_UNKNOWN && entry->size != size)
		abort();
	archive->content_bytes += size;
	return true;
}

/* The caller releases archive->listing. */
static inline bool memory_archive_walk(struct memory_archive *archive, struct error *err)
{
	static const struct source_ops ops = { .open = memory_archive_open };
	struct entry file = { .origin = archive->name, .source = &archive->source };
	struct entry *parts[] = { &file };
	struct archive_input input = { .parts = parts, .part_count = 1, .dir = "", .nested = archive->nested };
	AUTO(scratch) *scratch = scratch_open(NULL, err);
	AUTO(prefetch) *prefetch = prefetch_start(256 * MiB);
	struct source_context context = { .scratch = scratch, .jobs = 1 };
	struct source_options options = { 0 };
	struct unpacker *unpacker = scratch ? unpacker_open(&options, &context, prefetch, err) : NULL;

	if (!unpacker)
		abort();
	archive->source.ops = &ops;
	file.size = archive->source.once ? SIZE_UNKNOWN : archive->size;
	bool ok = archive_walk(unpacker, &input, memory_archive_visit, archive, err);
	unpacker_close(unpacker);
	return ok;
}
