/*
 * Scratch space is disk for data that cannot be streamed. Its files have no names, so nothing stays behind. Any thread
 * may call.
 */
#pragma once

#include <stdint.h>

#include "databake/base/environment.h"

struct scratch;

/* Fails unless the directory is writable. Writes nothing. NULL picks the default, as with an empty environment. */
struct scratch *scratch_open(const char *dir, struct error *err);
/* Picks $TMPDIR, /var/tmp, /tmp or ".": the first that is writable and not in memory. */
struct scratch *scratch_open_default(const struct environment *environment);
const char *scratch_dir(const struct scratch *scratch);
void scratch_close(struct scratch *scratch);
DEFINE_AUTO(scratch, scratch_close)

struct scratch_file {
	struct scratch *scratch;
	int fd;
	uint64_t size, reserved;
};

/*
 * A new file, with `expected` bytes set aside for it. While space is short it waits for other such files to close,
 * which is how a small disk runs fewer jobs. A thread that holds a file with bytes set aside passes 0, which never
 * waits.
 */
struct scratch_file *scratch_file_open(struct scratch *scratch, uint64_t expected, struct error *err);
/* One thread at a time. A full disk gets a hint that names --scratch. */
bool scratch_file_append(struct scratch_file *file, const void *data, size_t size, struct error *err);
/* After writing through `fd`: the file now has this size, and appending goes on from there. */
void scratch_file_grew(struct scratch_file *file, uint64_t size);
/* If *err says that a disk is full and has not named the scratch directory, makes it do so. Returns false. */
bool scratch_blame(const struct scratch *scratch, struct error *err);
void scratch_file_close(struct scratch_file *file);
DEFINE_AUTO(scratch_file, scratch_file_close)
