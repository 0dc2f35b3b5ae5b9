#include "databake/layer/tar_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define INPUT_BUFFER (256 * KiB)
#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARKER ".wh..wh..opq"
/* Holes cost a layer nothing, but whoever reads them pays for every byte. */
#define SPARSE_LIMIT (64 * GiB)
/* libarchive keeps the whole of a sparse file's map, at some twenty times its size. */
#define HEADER_LIMIT (8 * MiB)
#define MAGIC_SIZE 4

/* A libarchive handle fed by a reader, and the current entry's data as a reader. */
struct tar_reader {
	struct reader content;
	struct archive *archive;
	struct reader *input;
	char *buffer;
	size_t peeked; /* bytes in `buffer` that libarchive has yet to get */
	bool in_header;
	uint64_t header_size; /* fed since then */
	bool input_failed;
	struct error input_error;

	uint64_t members, sparse_bytes;
	uint64_t unread; /* of the entry; SIZE_UNKNOWN for a decompressed stream */
	bool sparse;
	struct buffer path, link;
};

static ssize_t read_input(struct tar_reader *tar, struct error *err)
{
	size_t peeked = tar->peeked;

	tar->peeked = 0;
	if (peeked)
		return (ssize_t)peeked;
	if (tar->in_header && tar->header_size > HEADER_LIMIT) {
		error_set(err, "a member has a header of more than %s", text_of_size(HEADER_LIMIT).text);
		return -1;
	}
	return cancel_check(err) ? reader_read(tar->input, tar->buffer, INPUT_BUFFER, err) : -1;
}

static la_ssize_t feed(struct archive *archive, void *context, const void **data)
{
	struct tar_reader *tar = context;
	ssize_t got = read_input(tar, &tar->input_error);

	(void)archive;
	*data = tar->buffer;
	tar->input_failed |= got < 0;
	tar->header_size += (uint64_t)MAX(got, 0);
	return got < 0 ? ARCHIVE_FATAL : got;
}

static bool fail(const struct tar_reader *tar, struct error *err)
{
	const char *cause = archive_error_string(tar->archive);

	if (!tar->input_failed)
		return error_of_kind(err, ERROR_DAMAGED, "the tar archive is damaged: %s",
				     cause ? cause : "it is cut short");
	*err = tar->input_error;
	return false;
}

static ssize_t read_content(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct tar_reader *tar = (struct tar_reader *)reader;

	size = MIN(size, tar->unread);
	if (!size)
		return 0;
	if (!cancel_check(err))
		return -1;
	la_ssize_t got = archive_read_data(tar->archive, data, size);

	if (got == 0 && tar->sparse) { /* libarchive leaves out a final hole */
		memset(data, 0, size);
		got = (la_ssize_t)size;
	}
	if (got < 0 || tar->input_failed || (got == 0 && tar->unread != SIZE_UNKNOWN)) {
		fail(tar, err);
		return -1;
	}
	if (tar->unread != SIZE_UNKNOWN)
		tar->unread -= got;
	return got;
}

void tar_reader_close(struct tar_reader *tar)
{
	archive_read_free(tar->archive);
	buffer_release(&tar->path);
	buffer_release(&tar->link);
	free(tar->buffer);
	free(tar);
}

static void close_content(struct reader *reader)
{
	tar_reader_close((struct tar_reader *)reader);
}

static struct tar_reader *prepare(struct reader *input)
{
	struct tar_reader *tar = NEW(struct tar_reader);

	tar->content = (struct reader){ read_content, close_content };
	tar->input = input;
	tar->buffer = memory_resize(NULL, 1, INPUT_BUFFER);
	tar->archive = archive_read_new();
	if (!tar->archive)
		abort();
	archive_read_support_format_empty(tar->archive);
	return tar;
}

static bool start(struct tar_reader *tar, struct error *err)
{
	return archive_read_open(tar->archive, tar, NULL, feed, NULL) == ARCHIVE_OK || fail(tar, err);
}

static int filter_of(const uint8_t *magic)
{
	if (memcmp(magic, "\x1f\x8b\x08", 3) == 0)
		return ARCHIVE_FILTER_GZIP;
	/* The second starts a frame that is to be skipped. */
	if (memcmp(magic, "\x28\xb5\x2f\xfd", 4) == 0 ||
	    (magic[0] >> 4 == 5 && memcmp(magic + 1, "\x2a\x4d\x18", 3) == 0))
		return ARCHIVE_FILTER_ZSTD;
	return ARCHIVE_FILTER_NONE;
}

/* Left to choose, libarchive undoes one compression after another, and each multiplies the size by thousands. */
static bool choose_filter(struct tar_reader *stream, struct error *err)
{
	ssize_t got = reader_fill(stream->input, stream->buffer, MAGIC_SIZE, err);

	if (got < 0)
		return false;
	stream->peeked = (size_t)got;
	int filter = got == MAGIC_SIZE ? filter_of((const uint8_t *)stream->buffer) : ARCHIVE_FILTER_NONE;

	/* Anything but ARCHIVE_OK means that libarchive would run a program. */
	return filter == ARCHIVE_FILTER_NONE || archive_read_append_filter(stream->archive, filter) == ARCHIVE_OK ||
	       error_set(err, "this libarchive was built without gzip or zstd");
}

struct reader *tar_decompress(struct reader *input, struct error *err)
{
	AUTO(tar_reader) *stream = prepare(input);
	struct archive_entry *entry;

	if (!choose_filter(stream, err))
		return NULL;
	archive_read_support_format_raw(stream->archive);
	/* A stream that fails before its first byte opens as an empty one, but leaves a reason. */
	if (!start(stream, err) || (archive_error_string(stream->archive) && !fail(stream, err)))
		return NULL;
	int status = archive_read_next_header(stream->archive, &entry);

	/* So does one with a bad gzip header, of which libarchive then takes nothing. */
	bool is_empty = status == ARCHIVE_EOF && (archive_filter_code(stream->archive, 0) == ARCHIVE_FILTER_NONE ||
						  archive_filter_bytes(stream->archive, -1) > 0);

	if (stream->input_failed || (status != ARCHIVE_OK && !is_empty)) {
		fail(stream, err);
		return NULL;
	}
	stream->unread = status == ARCHIVE_OK ? SIZE_UNKNOWN : 0;
	return TAKE(stream);
}

struct tar_reader *tar_reader_open(struct reader *input, struct error *err)
{
	AUTO(tar_reader) *tar = prepare(input);

	archive_read_support_format_tar(tar->archive);
	return start(tar, err) ? TAKE(tar) : NULL;
}

static bool copy_path(struct buffer *out, const char *name, struct error *err)
{
	if (!name)
		return error_of_kind(err, ERROR_DAMAGED, "a member has no name");
	buffer_truncate(out, 0);
	buffer_add(out, name, strlen(name) + 1);
	if (!path_clean(out->data, err))
		return error_of_kind(err, ERROR_DAMAGED, "the member %s points outside the image", name);
	if (strlen(out->data) > PATH_LENGTH_LIMIT)
		return error_set(err, "a path is longer than %d bytes: %s", PATH_LENGTH_LIMIT, name);
	return true;
}

/* Turns a/.wh.b into a whiteout at a/b, and a/.wh..wh..opq into the opaque directory a. */
static bool read_whiteout(char *path, struct node *node, struct error *err)
{
	char *name = path + (path_name(path) - path);
	const char *hidden = text_after(name, WHITEOUT_PREFIX);

	if (!hidden)
		return true;
	*node = (struct node){ .path = path, .id = node->id, .type = NODE_WHITEOUT };
	if (strcmp(name, OPAQUE_MARKER) == 0) {
		name[name == path ? 0 : -1] = '\0';
		node->type = NODE_DIR;
		node->opaque = true;
	} else if (!*hidden || strcmp(hidden, ".") == 0 || strcmp(hidden, "..") == 0) {
		return error_of_kind(err, ERROR_DAMAGED, "the whiteout %s names nothing", path);
	} else {
		memmove(name, hidden, strlen(hidden) + 1);
	}
	return true;
}

static bool read_type(struct tar_reader *tar, struct archive_entry *entry, struct node *node, struct error *err)
{
	switch (archive_entry_filetype(entry)) {
	case AE_IFREG:
		node->type = NODE_FILE;
		node->executable = archive_entry_perm(entry) & 0111;
		node->mtime = (uint32_t)archive_entry_mtime(entry);
		if (archive_entry_size(entry) < 0)
			return error_of_kind(err, ERROR_DAMAGED, "the member %s has no valid size", node->path);
		tar->unread = node->size = archive_entry_size(entry);
		node->offset = archive_filter_bytes(tar->archive, 0);
		node->contiguous = !tar->sparse;
		tar->sparse_bytes += tar->sparse ? node->size : 0;
		return tar->sparse_bytes <= SPARSE_LIMIT ||
		       error_set(err, "its sparse files hold more than %s", text_of_size(SPARSE_LIMIT).text);
	case AE_IFDIR:
		node->type = NODE_DIR;
		return true;
	case AE_IFLNK:
		node->type = NODE_SYMLINK;
		node->target = archive_entry_symlink(entry);
		node->size = node->target ? strlen(node->target) : 0;
		return (node->size && node->size <= PATH_LENGTH_LIMIT) ||
		       error_of_kind(err, ERROR_DAMAGED, "the symlink %s has no valid target", node->path);
	default:
		node->type = NODE_SPECIAL;
		return true;
	}
}

static bool read_member(struct tar_reader *tar, struct archive_entry *entry, struct tar_member *member,
			struct error *err)
{
	const char *hard_link = archive_entry_hardlink(entry);

	tar->unread = 0;
	tar->sparse = archive_entry_sparse_count(entry) > 0;
	if (!copy_path(&tar->path, archive_entry_pathname(entry), err))
		return false;
	*member = (struct tar_member){ .node = { .path = tar->path.data, .id = ++tar->members },
				       .content = &tar->content };
	if (!read_whiteout(tar->path.data, &member->node, err))
		return false;
	if (member->node.type != NODE_FILE)
		return true;
	if (!hard_link)
		return read_type(tar, entry, &member->node, err);
	if (!copy_path(&tar->link, hard_link, err))
		return false;
	member->hard_link = tar->link.data;
	return true;
}

static int next_header(struct tar_reader *tar, struct archive_entry **entry)
{
	/* First, so that the last member's content does not count as header. */
	int status = tar->members ? archive_read_data_skip(tar->archive) : ARCHIVE_OK;

	if (status == ARCHIVE_FATAL)
		return status;
	tar->header_size = 0;
	tar->in_header = true;
	status = archive_read_next_header(tar->archive, entry);
	tar->in_header = false;
	return status;
}

int tar_reader_next(struct tar_reader *tar, struct tar_member *member, struct error *err)
{
	struct archive_entry *entry = NULL;
	int status = next_header(tar, &entry);

	/*
	 * The warning is for a name that the "C" locale cannot spell. It then keeps its bytes, which is what we want.
	 */
	if (tar->input_failed || (status != ARCHIVE_OK && status != ARCHIVE_WARN && status != ARCHIVE_EOF)) {
		fail(tar, err);
		return -1;
	}
	if (status == ARCHIVE_EOF)
		return 0;
	return read_member(tar, entry, member, err) ? 1 : -1;
}
