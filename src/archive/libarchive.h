/* libarchive, reading one format from a view. It never decompresses the whole, and never runs a program. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "walk.h"

/* Starts zeroed, and stays where it is. */
struct library {
	struct reader content; /* of the current member; it needs no closing */
	struct archive *archive;
	struct archive_entry *entry; /* NULL past the last member */
	const char *format;
	locale_t locale;
	struct view *view;
	uint64_t start, offset, size;
	uint64_t header_limit;
	uint64_t header_end; /* that the header which is being read may not pass, or 0 */
	bool opened, view_failed, view_ended;
	struct error view_error;

	bool holes; /* whether a member may end in one */
	const char *block;
	size_t block_size;
	uint64_t block_offset, given;
	bool last_block;
};

struct library_format {
	const char *name;
	int (*enable)(struct archive *archive);
	const char *locale;    /* that names are converted to */
	uint64_t header_limit; /* in bytes; 0: none */
};

/* Reads from `start` on. With a `size`, libarchive may seek; with SIZE_UNKNOWN it only skips. */
bool library_open(struct library *library, const struct library_format *format, struct view *view, uint64_t start,
		  uint64_t size, struct error *err);
bool library_next(struct library *library, struct error *err);
/* Passes the rest of the member's content. */
bool library_skip(struct library *library, struct error *err);
/* The offset in the view up to which libarchive has got. */
uint64_t library_position(struct library *library);
/* Hands the current member to the walk. With a volume, its content lies there, from the current position on. */
bool library_visit(struct library *library, struct walk *walk, struct volume *volume, struct error *err);
void library_release(struct library *library);

/* Returns false. */
bool refuse_encrypted(struct error *err);
