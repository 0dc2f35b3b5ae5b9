/*
 * This wraps a libarchive handle that reads one format from a view, which it borrows. It never runs another program.
 * Only one thread may use it at a time.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "walk.h"

/* It starts zeroed, and must not move. */
struct libarchive {
	struct reader content; /* of the current member; it needs no closing */
	struct archive *archive;
	struct archive_entry *entry; /* NULL past the last member */
	const char *format;
	locale_t locale;
	struct view *view;
	uint64_t start, offset, size;
	uint64_t header_limit;
	uint64_t header_end; /* the offset that the current header may not pass, or 0 */
	bool opened, view_failed, view_ended;
	struct error view_error;

	bool holes; /* whether a member may end in a hole */
	const char *block;
	size_t block_size;
	uint64_t block_offset, given;
	bool last_block;
};

struct libarchive_format {
	const char *name;
	int (*enable)(struct archive *archive);
	const char *locale;                            /* that names are converted to */
	uint64_t header_limit;                         /* in bytes; 0: none */
	int (*enable_filter)(struct archive *archive); /* may be NULL */
};

/* Reads from `start` on. With a `size`, libarchive may seek; with SIZE_UNKNOWN it only skips. */
bool libarchive_open(struct libarchive *libarchive, const struct libarchive_format *format, struct view *view,
		     uint64_t start, uint64_t size, struct error *err);
bool libarchive_next(struct libarchive *libarchive, struct error *err);
/* Skips the rest of the member's content. */
bool libarchive_skip(struct libarchive *libarchive, struct error *err);
/* The offset in the view up to which libarchive has got. */
uint64_t libarchive_position(struct libarchive *libarchive);
/* Hands the current member to the walk. With a volume, its content lies there, from the current position on. */
bool libarchive_visit(struct libarchive *libarchive, struct walk *walk, struct volume *volume, struct error *err);
/* Sets the error for a call that has failed, and returns false. */
bool libarchive_fail(struct libarchive *libarchive, struct error *err);
void libarchive_release(struct libarchive *libarchive);

/* Sets the error for an encrypted archive, and returns false. */
bool refuse_encrypted(struct error *err);
