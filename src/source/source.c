/* What all kinds of source share. */
#include "databake/source/source.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/source/listing.h"
#include "databake/tree/annex.h"
#include "databake/tree/lfs_pointer.h"
#include "databake/tree/path.h"

void source_close(struct source *source)
{
	AUTO_FREE char *uri = source ? source->uri : NULL, *revision = source ? source->revision : NULL;

	if (source)
		source->ops->close(source);
}

char *source_local_path(const struct source_options *options, const char *path)
{
	return *path == '/' || !options->dir ? string_copy(path) : path_join(options->dir, path);
}

char *source_describe(const struct entry *entry)
{
	const char *name = entry->origin ? entry->origin : entry->path;

	if (!entry->source || !entry->source->uri)
		return string_copy(name);
	if (entry->source->lone)
		return string_copy(entry->source->uri);
	return string_format("%s in %s", name, entry->source->uri);
}

static void name_entry(const struct entry *entry, struct error *err)
{
	AUTO_FREE char *name = source_describe(entry);
	AUTO_FREE char *whole = string_format("read %s: ", entry->source->uri);

	/* A failure of the archive around a member is not the member's. */
	if (err->kind != ERROR_CANCELLED && !text_after(err->message, whole))
		error_wrap(err, "read %s", name);
}

struct checked_reader {
	struct reader reader;
	const struct entry *entry;
	struct reader *content;
	uint64_t done;
	bool ended;
	struct sha256 hash;
	char small[]; /* all the bytes, of a file that could be a pointer */
};

static bool could_be_pointer(const struct entry *entry)
{
	return entry->refuse_pointer && (entry->size < LFS_POINTER_LIMIT || entry->size == SIZE_UNKNOWN);
}

static bool check_not_pointer(const char *content, size_t size, struct error *err)
{
	struct lfs_pointer pointer;

	if (lfs_pointer_parse(&pointer, content, size)) {
		error_set(err, "it is a Git LFS pointer, not the data that it stands for");
		return error_hint(
			err, "run `git lfs pull` there, or name the repository's URL as the source; " POINTERS_HINT);
	}
	if (!annex_is_pointer(content, size))
		return true;
	error_set(err, "it is a git-annex pointer, not the data that it stands for");
	return error_hint(err, ANNEX_HINT);
}

static bool check_end(struct checked_reader *checked, struct error *err)
{
	const struct entry *entry = checked->entry;
	struct digest digest;

	if (entry->size != SIZE_UNKNOWN && checked->done != entry->size)
		return error_set(err, "it ended after %" PRIu64 " of the %" PRIu64 " bytes that were listed",
				 checked->done, entry->size);
	if (could_be_pointer(entry) && checked->done < LFS_POINTER_LIMIT &&
	    !check_not_pointer(checked->small, checked->done, err))
		return false;
	if (!entry->sha256)
		return true;
	digest = sha256_end(&checked->hash);
	if (digest_equal(&digest, entry->sha256))
		return true;
	error_of_kind(err, ERROR_DAMAGED, "its content hashes to %s, not to the expected %s",
		      digest_format(&digest).text, digest_format(entry->sha256).text);
	return error_hint(err, "the file is damaged or was replaced; check it, and the hash that was given for it");
}

static bool take_in(struct checked_reader *checked, const void *data, size_t size, struct error *err)
{
	const struct entry *entry = checked->entry;

	if (size > entry->size - checked->done)
		return error_set(err, "it is longer than the %" PRIu64 " bytes that were listed", entry->size);
	if (could_be_pointer(entry) && checked->done + size < LFS_POINTER_LIMIT)
		memcpy(checked->small + checked->done, data, size);
	if (entry->sha256)
		sha256_add(&checked->hash, data, size);
	checked->done += size;
	return true;
}

static ssize_t checked_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct checked_reader *checked = (struct checked_reader *)self;
	ssize_t got;

	if (checked->ended)
		return 0;
	got = reader_read(checked->content, data, size, err);
	if (got < 0 || !(got ? take_in(checked, data, (size_t)got, err) : check_end(checked, err))) {
		name_entry(checked->entry, err);
		return -1;
	}
	checked->ended = !got;
	return got;
}

static void checked_close(struct reader *self)
{
	reader_close(((struct checked_reader *)self)->content);
	free(self);
}

struct reader *source_checked(const struct entry *entry, struct reader *content)
{
	size_t capacity = could_be_pointer(entry) ? MIN(entry->size, LFS_POINTER_LIMIT) : 0;
	struct checked_reader *checked = memory_resize(NULL, 1, sizeof(*checked) + capacity);

	*checked = (struct checked_reader){ { checked_read, checked_close }, entry, content };
	if (entry->sha256)
		sha256_begin(&checked->hash);
	return &checked->reader;
}

struct reader *source_read(const struct entry *entry, struct error *err)
{
	struct reader *content = entry->source->ops->open(entry->source, entry, 0, SIZE_UNKNOWN, err);

	if (content)
		return source_checked(entry, content);
	name_entry(entry, err);
	return NULL;
}
