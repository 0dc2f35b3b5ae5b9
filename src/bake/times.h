/*
 * A tar header comes before its data, so a file's time must be known before its first byte goes out. A small file is
 * hashed in a buffer. A large one is hashed by a first pass if it is on this machine. Otherwise its time comes from the
 * version that its source gives or, with none, it is fetched into scratch and hashed there.
 */
#pragma once

#include "databake/layer/file_time.h"
#include "resources.h"

struct large_file {
	const struct entry *entry;
	uint32_t mtime; /* 0 until it is known */
	bool is_spooled;
	uint64_t offset; /* in the spool */
};

/* The times of one layer's files, for one job. Starts zeroed. */
struct times {
	struct {
		struct large_file *items;
		size_t count, capacity;
	} large;
	size_t next_large; /* 0 at the start of each pass */
	struct scratch_file *spool;
	struct entries unspooled; /* all other members, if there is a spool */
	char *buffer;
	size_t buffer_size;
	struct time_hasher timer;
};

/* What the spool of these members will hold. */
uint64_t times_spool_size(const struct entries *members);
/* Whether some file's time comes from a version, so that the same bytes under a new version give another layer. */
bool times_follow_versions(const struct entries *members);

/*
 * Does what would stall an open upload for long: it fills the spool, and hashes the largest files. The spool waits for
 * space in the build's `pack_scratch`, unless the caller holds some there.
 */
bool times_prepare(struct times *times, const struct resources *resources, const struct entries *members,
		   bool holds_scratch, struct error *err);
/* As prefetch_read(), for the members in their order. The run leaves out those in the spool. */
struct reader *times_read(struct times *times, struct prefetch_run *run, const struct entry *file, uint32_t *mtime,
			  struct error *err);
void times_release(struct times *times);
