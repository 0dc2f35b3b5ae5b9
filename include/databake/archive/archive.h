/*
 * This unpacks archives and compressed files, from any source, as a stream of members. It detects the
 * format from the content. The archives are not trusted: damage, encryption and decompression bombs are errors.
 */
#pragma once

#include "databake/source/prefetch.h"
#include "databake/source/source.h"

/* Borrowed until the visit returns. */
struct member {
	/*
	 * `origin` is its name, with the directories of the archives that it is nested in; it has not been through
	 * path_clean(). `size` may be SIZE_UNKNOWN. `source` is set when the content can be opened later and from any
	 * thread (with `locator` or `detail`), which spares scratch; `content` is then NULL.
	 */
	struct entry entry;
	const char *hard_link;  /* the `origin` of the earlier member whose content it has, or NULL */
	struct reader *content; /* the visitor reads it to its end or not at all, and does not close it */
};

typedef bool member_visitor(void *context, const struct member *member, struct error *err);

/* One file, or the parts of a split archive in their order. */
struct archive_input {
	struct entry *const *parts;
	size_t part_count;
	/* Put before every name: "" for an archive that was named as a SOURCE, "a/x" for a/x.tar under --extract. */
	const char *dir;
	unsigned nested; /* how many levels of archives inside it to extract too */
	/*
	 * May be NULL. Its total includes the archive's size, and it counts the bytes that are read in order. Members
	 * with a `source` take the place of the rest.
	 */
	struct report *progress;
};

/*
 * An unpacker serves the archives of one SOURCE. It owns the sources that their members point at, so it must outlive
 * those members. Any thread may call.
 */
struct unpacker;
struct unpacker *unpacker_open(const struct source_options *options, const struct source_context *context,
			       struct prefetch *prefetch, struct error *err);
/* Also reports how many members were dropped. */
void unpacker_close(struct unpacker *unpacker);

/*
 * Whether a file is one to unpack: an archive or a compressed file, and not a format that only uses zip as its
 * wrapper. Reads its first bytes at most. A file that opens only once is not read, and counts as an archive.
 */
bool archive_detect(const struct entry *file, bool *is_archive, struct error *err);
/* Whether the name is that of an archive, and not just of a compressed file. */
bool archive_is_named_so(const char *name);
/* The name that an archive unpacks to: "a/x" for a/x.tar.gz or a/x.zip.001. The caller frees it. */
char *archive_stem(const char *name);
/* How many of the sorted `files` form the split archive that starts with the first: 1 if none. A gap is an error. */
bool archive_count_parts(struct entry *const *files, size_t count, size_t *parts, struct error *err);

/*
 * Visits files, directories and symlinks in the archive's order, which does not depend on how the archive is reached. A
 * compressed file that holds no archive is one member, named by its stem. It has checked every checksum on the way,
 * `sha256` of the parts included, when it returns true; those of members with a `source` are checked as they are read.
 */
bool archive_walk(struct unpacker *unpacker, const struct archive_input *input, member_visitor *visit, void *context,
		  struct error *err);

/*
 * Whether the entry is a member that is read by ranges from an archive on another machine. If so, sets *version to a
 * number that changes when the member's content does, and that no option of the build affects; or to 0 if there is
 * none.
 */
bool archive_member_version(const struct entry *member, uint64_t *version);
