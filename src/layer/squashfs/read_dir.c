/* Lists and searches directories. */
#include <string.h>

#include "databake/tree/path.h"
#include "read.h"

struct name {
	char text[PATH_NAME_LIMIT + 1];
};

struct listing {
	struct inode inode;
	struct table_cursor cursor;
	uint64_t left; /* bytes */
	uint64_t run_left, run_block;
	struct name name; /* of the latest entry */
	uint64_t id;
};

static void listing_release(struct listing *listing)
{
	inode_release(&listing->inode);
	table_cursor_release(&listing->cursor);
}

static bool listing_open(struct listing *listing, struct squashfs *self, uint64_t dir, struct error *err)
{
	if (!squashfs_read_inode(self, dir, &listing->inode, err))
		return false;
	listing->cursor = table_cursor_at(self, self->directory_table, listing->inode.start);
	listing->left = listing->inode.size;
	return listing->inode.type == SQUASHFS_DIR || squashfs_damaged(err, "a directory's inode is of another type");
}

static bool read_name(struct table_cursor *cursor, struct name *name, uint64_t length, struct error *err)
{
	if (length > PATH_NAME_LIMIT)
		return squashfs_damaged(err, "a name is too long");
	name->text[length] = '\0';
	if (!table_cursor_read(cursor, name->text, length, err))
		return false;
	return (strcspn(name->text, "/") == length && strcmp(name->text, ".") != 0 && strcmp(name->text, "..") != 0) ||
	       squashfs_damaged(err, "a name is . or .., or holds a slash or a NUL");
}

static bool use_up(struct listing *listing, uint64_t size, struct error *err)
{
	if (size > listing->left)
		return squashfs_damaged(err, "an entry passes the end of its directory");
	listing->left -= size;
	return true;
}

static bool start_run(struct listing *listing, struct error *err)
{
	struct squashfs_run run;

	if (!use_up(listing, sizeof(run), err) || !table_cursor_read(&listing->cursor, &run, sizeof(run), err))
		return false;
	listing->run_left = LE_GET(run.count_less_one) + 1;
	listing->run_block = LE_GET(run.inode_block);
	return listing->run_left <= SQUASHFS_RUN_LIMIT ||
	       squashfs_damaged(err, "a directory header counts too many names");
}

static bool listing_has_more(const struct listing *listing)
{
	return listing->left || listing->run_left;
}

static bool listing_next(struct listing *listing, struct error *err)
{
	struct squashfs_dirent entry;
	struct name name;

	if ((!listing->run_left && !start_run(listing, err)) ||
	    !table_cursor_read(&listing->cursor, &entry, sizeof(entry), err))
		return false;
	size_t length = LE_GET(entry.name_length_less_one) + 1;

	if (!use_up(listing, sizeof(entry) + length, err) || !read_name(&listing->cursor, &name, length, err))
		return false;
	if (strcmp(listing->name.text, name.text) >= 0)
		return squashfs_damaged(err, "a directory's names are repeated or out of order");
	memcpy(listing->name.text, name.text, length + 1);
	listing->id = SQUASHFS_PLACE(listing->run_block, LE_GET(entry.inode_offset));
	listing->run_left--;
	return true;
}

/* Moves to the last indexed run that starts neither after the name `wanted`, if any, nor after `max_offset` bytes. */
static bool skip_by_index(struct listing *listing, const char *wanted, uint64_t max_offset, struct name *first,
			  struct error *err)
{
	struct inode *inode = &listing->inode;

	for (uint32_t i = 0; i < inode->index_count; i++) {
		struct squashfs_index entry;
		struct name name;

		if (!table_cursor_read(&inode->rest, &entry, sizeof(entry), err) ||
		    !read_name(&inode->rest, &name, LE_GET(entry.name_length_less_one) + 1, err))
			return false;
		uint64_t position = LE_GET(entry.position);

		if (position > max_offset || (wanted && strcmp(name.text, wanted) > 0))
			break;
		if (position >= inode->size)
			return squashfs_damaged(err, "an index points outside its directory");
		*first = name;
		listing->left = inode->size - position;
		listing->cursor.block = LE_GET(entry.block);
		listing->cursor.offset = (SQUASHFS_PLACE_OFFSET(inode->start) + position) % SQUASHFS_METADATA_SIZE;
	}
	return true;
}

/* A position counts the bytes of the directory. */
bool squashfs_list(struct filesystem *filesystem, uint64_t dir, uint64_t *position, filesystem_visitor *visit,
		   void *context, struct error *err)
{
	SCOPED(listing) listing = { 0 };
	uint64_t start = *position;
	struct name first;

	if (!listing_open(&listing, (struct squashfs *)filesystem, dir, err) ||
	    (start && !skip_by_index(&listing, NULL, start, &first, err)))
		return false;
	while (listing_has_more(&listing)) {
		if (!listing_next(&listing, err))
			return false;
		*position = listing.inode.size - listing.left;
		if (*position > start && !visit(context, listing.name.text, listing.id, err))
			return false;
	}
	return true;
}

bool squashfs_find(struct filesystem *filesystem, uint64_t dir, const char *name, uint64_t *id, bool *found,
		   struct error *err)
{
	SCOPED(listing) listing = { 0 };
	struct name promised = { "" };
	int order = 1;

	*found = false;
	if (!listing_open(&listing, (struct squashfs *)filesystem, dir, err) ||
	    !skip_by_index(&listing, name, UINT64_MAX, &promised, err))
		return false;
	for (; order > 0 && listing_has_more(&listing); promised.text[0] = '\0') {
		if (!listing_next(&listing, err))
			return false;
		if (promised.text[0] && strcmp(promised.text, listing.name.text) != 0)
			return squashfs_damaged(err, "an index disagrees with its directory");
		order = strcmp(name, listing.name.text);
	}
	*found = order == 0;
	*id = listing.id;
	return true;
}
