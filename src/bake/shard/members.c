#include "members.h"

#include <assert.h>
#include <string.h>

#include "databake/base/endian.h"
#include "databake/layer/layer_writer.h"
#include "databake/source/source.h"
#include "databake/tree/path.h"

enum member_flag {
	MEMBER_EXECUTABLE = 1,
	MEMBER_SHADOWED = 2,
	MEMBER_NEW_SOURCE = 4,
};

struct member_head {
	uint8_t kind; /* 1 + enum entry_type. A 0, with nothing after it, ends the list. */
	uint8_t flags, rank[2], archive[4], size[8];
};
static_assert(sizeof(struct member_head) == 16, "part of the shard format");

static void add_text(struct buffer *out, const char *text)
{
	buffer_add(out, text, strlen(text) + 1);
}

void members_write(const struct entries *members, struct buffer *out)
{
	const char *source_before = NULL;

	for (size_t i = 0; i < members->count; i++) {
		const struct entry *entry = members->items[i];
		const char *source = entry->source && entry->source->uri ? entry->source->uri : "";
		bool new_source = !source_before || strcmp(source, source_before) != 0;
		struct member_head head = { (uint8_t)(entry->type + 1),
					    (uint8_t)(entry->executable * MEMBER_EXECUTABLE |
						      entry->shadowed * MEMBER_SHADOWED |
						      new_source * MEMBER_NEW_SOURCE) };

		le_set(head.rank, sizeof(head.rank), entry->rank);
		le_set(head.archive, sizeof(head.archive), entry->archive);
		le_set(head.size, sizeof(head.size), entry->size);
		buffer_add(out, &head, sizeof(head));
		add_text(out, entry->path);
		if (entry->type == ENTRY_SYMLINK)
			add_text(out, entry->target);
		if (new_source)
			add_text(out, source);
		source_before = source;
	}
	buffer_add_char(out, '\0');
}

static bool take_text(struct members_cursor *cursor, const char **text)
{
	const char *nul = memchr(cursor->next, '\0', (size_t)(cursor->end - cursor->next));

	*text = cursor->next;
	cursor->next = nul ? nul + 1 : cursor->end;
	return nul != NULL;
}

static bool is_sound_path(const char *path)
{
	char clean[PATH_LENGTH_LIMIT + 1];
	struct error ignored;

	if (!*path || strlen(path) > PATH_LENGTH_LIMIT)
		return false;
	memcpy(clean, path, strlen(path) + 1);
	return path_clean(clean, &ignored) && strcmp(clean, path) == 0 && path_check(path, &ignored);
}

/* The entry's `origin` is that of the one before, or NULL. */
static bool take_member(struct members_cursor *cursor, struct entry *entry)
{
	struct member_head head;

	if ((size_t)(cursor->end - cursor->next) < sizeof(head))
		return false;
	memcpy(&head, cursor->next, sizeof(head));
	cursor->next += sizeof(head);
	if (head.kind - 1 > ENTRY_SYMLINK)
		return false;
	entry->type = (head.kind - 1) & 3;
	entry->executable = head.flags & MEMBER_EXECUTABLE;
	entry->shadowed = head.flags & MEMBER_SHADOWED;
	entry->rank = (uint16_t)le_get(head.rank, sizeof(head.rank));
	entry->archive = (uint32_t)le_get(head.archive, sizeof(head.archive));
	entry->size = le_get(head.size, sizeof(head.size));
	return entry->size <= (entry->type == ENTRY_FILE ? LAYER_FILE_LIMIT : 0) && take_text(cursor, &entry->path) &&
	       is_sound_path(entry->path) &&
	       (entry->type != ENTRY_SYMLINK ||
		(take_text(cursor, &entry->target) && strlen(entry->target) <= PATH_LENGTH_LIMIT)) &&
	       (head.flags & MEMBER_NEW_SOURCE ? take_text(cursor, &entry->origin) : entry->origin != NULL);
}

bool members_read(struct members_cursor *cursor, size_t source_count, struct entries *into, struct arena *arena,
		  struct error *err)
{
	const char *source = NULL;

	while (cursor->next != cursor->end && *cursor->next) {
		struct entry *entry = arena_alloc(arena, sizeof(*entry));

		entry->origin = source;
		if (!take_member(cursor, entry) || entry->rank >= source_count)
			return error_of_kind(err, ERROR_DAMAGED, "its list of files is malformed");
		source = entry->origin;
		LIST_PUSH(into, entry);
	}
	if (cursor->next == cursor->end)
		return error_of_kind(err, ERROR_DAMAGED, "its list of files ends early");
	cursor->next++;
	return true;
}
