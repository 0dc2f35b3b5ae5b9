/* Tar. libarchive reads the members; where an archive ends, and what may follow it, is judged here. */
#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/codec.h"
#include "kind.h"
#include "libarchive.h"
#include "stream.h"

#define MAGIC_SIZE 8
#define TYPE_AT 156
#define TYPE_CONTINUED 'M'
#define MARKER_SIZE (2 * (uint64_t)TAR_BLOCK)
#define DEFAULT_BLOCKS 20
#define ODD_BLOCKS_LIMIT 4096
/* This is enough for a sparse map of a million holes, which libarchive keeps in memory. */
#define HEADER_LIMIT (32 * MiB)

/* One of the archives that are joined in a file; or, with `end` at 0, the place before the first. */
struct extent {
	uint64_t start, end; /* `end` is past its end marker */
	bool ends_blank;     /* the block before that marker is */
	bool is_gnu;
};

static int enable_tar(struct archive *archive)
{
	int status = archive_read_support_format_tar(archive);

	return status == ARCHIVE_OK ? archive_read_set_format_option(archive, "tar", "mac-ext", NULL) : status;
}

/* In a UTF-8 locale libarchive would compose the accents of pax names. */
static const struct libarchive_format tar_format = { "tar", enable_tar, "C", HEADER_LIMIT };

static struct reader *open_member(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				  struct error *err)
{
	return volume_read((struct volume *)self, entry->locator + offset, MIN(length, entry->size - offset), err);
}

static const struct source_ops tar_member_ops = { .open = open_member, .close = volume_close };

static bool cut_short(struct error *err)
{
	return error_of_kind(err, ERROR_DAMAGED, "the tar archive is cut short: it has no end marker");
}

static uint64_t count_holes(struct archive_entry *entry)
{
	uint64_t holes = archive_entry_size(entry);
	la_int64_t offset, length;

	if (!archive_entry_sparse_reset(entry))
		return 0;
	while (archive_entry_sparse_next(entry, &offset, &length) == ARCHIVE_OK)
		holes -= MIN(holes, (uint64_t)length);
	return holes;
}

static bool walk_one_member(struct walk *walk, struct libarchive *libarchive, struct volume *volume, struct error *err)
{
	uint64_t start = libarchive_position(libarchive), size = archive_entry_size(libarchive->entry);
	uint64_t holes = count_holes(libarchive->entry);
	bool lends = volume && !holes && archive_entry_filetype(libarchive->entry) == AE_IFREG;

	if (size > INT64_MAX)
		return error_of_kind(err, ERROR_DAMAGED, "the tar archive is damaged: a member has a negative size");
	if (lends && start + size > volume->size)
		return cut_short(err);
	libarchive->holes = holes;
	if (!walk_may_expand(walk, holes, err) || !libarchive_visit(libarchive, walk, lends ? volume : NULL, err) ||
	    !libarchive_skip(libarchive, err))
		return false;
	if (lends && libarchive_position(libarchive) != start + ROUND_UP(size, TAR_BLOCK))
		return error_of_kind(err, ERROR_DAMAGED, "%s: its content does not match its stated size",
				     archive_entry_pathname(libarchive->entry));
	return true;
}

/* Reads one archive from its start, and completes the extent. */
static bool walk_members(struct walk *walk, struct view *view, struct volume *volume, struct extent *tar,
			 struct error *err)
{
	SCOPED(libarchive) libarchive = { 0 };

	if (!libarchive_open(&libarchive, &tar_format, view, tar->start, SIZE_UNKNOWN, err))
		return false;
	for (;;) {
		uint64_t header = libarchive_position(&libarchive);

		if (!libarchive_next(&libarchive, err))
			return false;
		if (libarchive.entry) {
			tar->is_gnu = archive_format(libarchive.archive) == ARCHIVE_FORMAT_TAR_GNUTAR;
			if (!walk_one_member(walk, &libarchive, volume, err))
				return false;
			continue;
		}
		/* libarchive takes the end of the input, or one blank block, for the two that end a tar. */
		tar->end = libarchive_position(&libarchive);
		if (libarchive.view_ended)
			return cut_short(err);
		tar->ends_blank = !volume && stream_view_data_end(view, tar->end) < header;
		return tar->end >= header + MARKER_SIZE ||
		       error_of_kind(err, ERROR_DAMAGED, "the tar archive is damaged: a blank header at byte %" PRIu64,
				     header);
	}
}

/* Gives fewer bytes, and zeros after them, only at the end. */
static ssize_t read_block(struct view *view, uint64_t offset, uint8_t block[TAR_BLOCK], struct error *err)
{
	size_t filled = 0;

	memset(block, 0, TAR_BLOCK);
	while (filled < TAR_BLOCK) {
		const void *data;
		ssize_t got = view->at(view, offset + filled, &data, err);

		if (got <= 0)
			return got < 0 ? -1 : (ssize_t)filled;
		got = MIN((size_t)got, TAR_BLOCK - filled);
		memcpy(block + filled, data, got);
		filled += got;
	}
	return TAR_BLOCK;
}

/* Whether tar's magic is there, as it still is in a header that is cut, damaged or misaligned. */
static bool shows_magic(const uint8_t block[TAR_BLOCK])
{
	return memmem(block, TAR_BLOCK, "ustar\00000", MAGIC_SIZE) || memmem(block, TAR_BLOCK, "ustar  ", MAGIC_SIZE);
}

static bool starts_archive(const uint8_t block[TAR_BLOCK])
{
	struct head head = { .size = TAR_BLOCK };

	memcpy(head.bytes, block, TAR_BLOCK);
	return kind_of("", &head) != KIND_PLAIN;
}

/* Whether `tar -A`, or a blocking factor that few use, leaves this many blocks of padding in a tar of this many. */
static bool is_odd_padding(const struct extent *tar, uint64_t padding, uint64_t blocks)
{
	static const unsigned round[] = { 50, 100, 200, 500, 1000, 2000 };

	if (padding <= 2 * (uint64_t)DEFAULT_BLOCKS)
		return true;
	for (size_t i = 0; i < COUNT_OF(round); i++)
		if (padding < round[i] && blocks % round[i] == 0)
			return true;
	/*
	 * Some blocking factor would explain almost any padding, so this counts only where GNU tar's default is ruled
	 * out.
	 */
	for (uint64_t factor = padding + 1; tar->is_gnu && blocks % DEFAULT_BLOCKS && factor <= ODD_BLOCKS_LIMIT;
	     factor++)
		if (blocks % factor == 0)
			return true;
	return false;
}

/*
 * Zeros look like an end marker, so an unfinished download shows only in how many follow it, up to `end`. As most
 * downloads stop within a member, one whose content goes on to the marker gets the benefit of the doubt.
 */
static bool check_padding(const struct walk *walk, struct volume *volume, const struct extent *tar, uint64_t end,
			  struct error *err)
{
	uint64_t zeros = end - tar->end, size = end - tar->start;
	uint8_t last[TAR_BLOCK];

	if (zeros <= DEFAULT_BLOCKS * (uint64_t)TAR_BLOCK)
		return true;
	if (tar->end && volume && !volume_read_at(volume, last, TAR_BLOCK, tar->end - MARKER_SIZE - TAR_BLOCK, err))
		return false;

	bool ends_in_data = tar->end && !(volume ? block_is_zero(last) : tar->ends_blank);

	/* Other writers hardly ever make large records, so their sizes are round only by chance. */
	if ((ends_in_data || tar->is_gnu) && codec_is_padding(zeros, size))
		return true;
	if (ends_in_data && is_odd_padding(tar, zeros / TAR_BLOCK, size / TAR_BLOCK)) {
		report_warning(walk->unpacker->context->report,
			       "%s: took %s of zeros for padding; if it was downloaded, check that it is complete",
			       walk->label, text_of_size(zeros).text);
		return true;
	}
	error_of_kind(err, ERROR_DAMAGED,
		      "the tar archive has %s of zeros in place of members, up to byte %" PRIu64
		      ", as an unfinished download does",
		      text_of_size(zeros).text, end);
	return error_hint(err,
			  "finish the download; if the archive is complete, unpack it with tar and bake the directory");
}

/*
 * Sets *next to the header that follows `tar`, or to SIZE_UNKNOWN. Padding may lie between joined tars, and anything
 * may follow the last one's. But other bytes and then a header mean that the end marker was really a hole in the
 * archive.
 */
static bool find_archive(struct walk *walk, struct view *view, struct volume *volume, const struct extent *tar,
			 uint64_t *next, struct error *err)
{
	uint8_t block[TAR_BLOCK];
	uint64_t at = tar->end;
	bool blank = true;
	ssize_t got;

	for (; (got = read_block(view, at, block, err)) > 0; at += got) {
		if (block_is_zero(block))
			continue;
		bool is_header = block_is_tar_header(block);
		if (is_header ? !blank : blank && shows_magic(block))
			return error_of_kind(err, ERROR_DAMAGED,
					     "the tar archive is damaged between bytes %" PRIu64 " and %" PRIu64,
					     tar->end, at + got);
		if (blank && !check_padding(walk, volume, tar, at, err))
			return false;
		if (blank && !is_header && starts_archive(block)) {
			error_set(err, "an archive of another kind follows the tar, at byte %" PRIu64, at);
			return error_hint(err, "name the archives one by one, with --unpack");
		}
		if (is_header && block[TYPE_AT] == TYPE_CONTINUED) {
			error_set(err, "it is a volume of a multi-volume tar");
			return error_hint(err, "unpack the volumes with `tar -xM` and bake the directory");
		}
		if (is_header) {
			*next = at;
			return true;
		}
		blank = false;
	}
	if (got < 0 || (blank && !check_padding(walk, volume, tar, at, err)))
		return false;
	if (!tar->end && !blank)
		return error_of_kind(err, ERROR_DAMAGED, "the tar archive is damaged: it starts with zeros");
	if (!blank)
		report_notice(walk->unpacker->context->report, "%s: ignored %s after the end of the tar archive",
			      walk->label, text_of_size(at - tar->end).text);
	*next = SIZE_UNKNOWN;
	return true;
}

bool tar_walk(struct walk *walk, struct view *view, struct volume *volume, struct error *err)
{
	struct extent tar = { 0 };
	uint64_t next = 0;

	if (volume)
		volume->source.ops = &tar_member_ops;
	for (uint64_t count = 0; find_archive(walk, view, volume, &tar, &next, err); count++) {
		/* This is reported, because a few members that were overwritten with zeros look the same. */
		if (next == SIZE_UNKNOWN && count > 1)
			report_notice(walk->unpacker->context->report, "%s: read as %s tar archives joined end to end",
				      walk->label, text_of_count(count).text);
		if (next == SIZE_UNKNOWN)
			return true;
		tar = (struct extent){ .start = next };
		if (!walk_members(walk, view, volume, &tar, err))
			return false;
	}
	return false;
}
