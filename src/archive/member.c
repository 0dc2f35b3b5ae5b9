/* What becomes of a member: dropped as clutter, unpacked in its turn, or handed to the visitor. */
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "stream.h"
#include "walk.h"

bool walk_may_expand(const struct walk *walk, uint64_t bytes, struct error *err)
{
	const struct outermost *outermost = walk->outermost;
	uint64_t size = outermost->size == SIZE_UNKNOWN ? outermost->consumed : outermost->size;
	uint64_t limit = EXPANSION_BASE + MIN(size, INT64_MAX / EXPANSION_RATIO) * EXPANSION_RATIO;

	if (bytes <= limit && outermost->expanded <= limit - bytes)
		return true;
	error_set(err, "%s of archive would expand past the limit of %s", text_of_size(size).text,
		  text_of_size(limit).text);
	return error_hint(err, "if it is no decompression bomb, unpack it with another tool and bake the directory");
}

static bool expand(struct walk *walk, uint64_t bytes, struct error *err)
{
	if (!walk_may_expand(walk, bytes, err))
		return false;
	walk->outermost->expanded += bytes;
	return true;
}

/* Counts what a member gives, where its size or the archive's is not known beforehand. */
struct counted {
	struct reader reader;
	struct reader *content;
	struct walk *walk;
};

static ssize_t counted_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct counted *counted = (struct counted *)self;
	ssize_t got = reader_read(counted->content, data, size, err);

	return got > 0 && !expand(counted->walk, got, err) ? -1 : got;
}

/* Charges the member to the limit, now or through `counter` as it is read. */
static bool charge(struct walk *walk, struct member *member, struct counted *counter, struct error *err)
{
	uint64_t size = member->entry.size;

	if (member->content && (size == SIZE_UNKNOWN || walk->outermost->size == SIZE_UNKNOWN)) {
		*counter = (struct counted){ { .read = counted_read }, member->content, walk };
		member->content = &counter->reader;
		size = 0;
	}
	return cancel_check(err) && expand(walk, MAX(size, MEMBER_WEIGHT), err);
}

bool walk_visit(struct walk *walk, const struct member *member, struct error *err)
{
	struct outermost *outermost = walk->outermost;
	struct member final = *member;
	struct counted counter;

	if (final.entry.source)
		final.content = NULL;
	if (final.entry.source && final.entry.type == ENTRY_FILE)
		REPORT_ADD(outermost->progress, total_bytes, final.entry.size);
	return charge(walk, &final, &counter, err) && outermost->visit(outermost->context, &final, err);
}

/* The resource forks that macOS adds to the archives it makes. */
static bool is_clutter(const char *name, bool is_dir)
{
	for (const char *at = name; (at = strstr(at, "__MACOSX")); at++) {
		char next = at[strlen("__MACOSX")];

		if ((at == name || at[-1] == '/') && (next == '/' || (!next && is_dir)))
			return true;
	}
	return !is_dir && text_after(path_name(name), "._");
}

void walk_skip_special(struct walk *walk, const char *name)
{
	if (walk->unpacker->special_files++ < SPECIAL_FILES_NAMED)
		report_warning(walk->unpacker->context->report, "%s: skipped %s: it is a device, FIFO or socket",
			       walk->label, name);
}

static bool walk_inner(struct walk *walk, const char *name, struct member *member, struct error *err)
{
	AUTO_FREE char *dir = archive_stem(member->entry.origin);
	AUTO_FREE char *label = string_format("%s: %s", walk->label, name);
	struct entry *part = &member->entry;
	struct walk inner = *walk;
	struct counted counter;

	inner.name = part->origin;
	inner.label = label;
	inner.dir = dir;
	inner.nested--;
	inner.is_inner = true;
	if (!charge(walk, member, &counter, err))
		return false;
	if (part->source ? walk_parts(&inner, &part, 1, err) : walk_stream(&inner, member->content, err))
		return true;
	return error_wrap(err, "%s", name);
}

/* A file that may be an archive. */
static bool walk_candidate(struct walk *walk, const char *name, struct member member, struct error *err)
{
	struct peeked peeked;
	bool is_archive;
	uint64_t number;

	if (member.content) {
		if (!stream_peek(&peeked, member.content, err))
			return false;
		member.content = &peeked.reader;
		is_archive = kind_of(name, &peeked.head) != KIND_PLAIN;
	} else if (!archive_detect(&member.entry, &is_archive, err)) {
		return false;
	}
	if (is_archive && name[name_without_part(name, &number)]) {
		report_warning(walk->unpacker->context->report,
			       "%s: kept %s as a file: parts of a split archive are not joined inside another archive",
			       walk->label, name);
		is_archive = false;
	}
	return is_archive ? walk_inner(walk, name, &member, err) : walk_visit(walk, &member, err);
}

bool walk_member(struct walk *walk, const struct member *member, struct error *err)
{
	const char *name = member->entry.origin;
	bool is_dir = member->entry.type == ENTRY_DIR;
	struct member placed = *member;
	AUTO_FREE char *origin = NULL;
	AUTO_FREE char *hard_link = NULL;

	if (is_clutter(name, is_dir)) {
		walk->unpacker->clutter += !is_dir;
		return expand(walk, MAX(member->entry.size, MEMBER_WEIGHT), err);
	}
	if (!is_dir && !name[strspn(name, "./")] && !strstr(name, ".."))
		return error_of_kind(err, ERROR_DAMAGED, "a member has no name");
	if (*walk->dir) {
		placed.entry.origin = origin = path_join(walk->dir, name);
		if (member->hard_link)
			placed.hard_link = hard_link = path_join(walk->dir, member->hard_link);
	}
	if (walk->nested && member->entry.type == ENTRY_FILE && !member->hard_link)
		return walk_candidate(walk, name, placed, err);
	return walk_visit(walk, &placed, err);
}
