/*
 * A warmer loads tiny files into the kernel's page cache before they are asked for. Each such file otherwise costs two
 * round trips, which take far longer than its bytes. It goes through the tree once, and only as fast as readers keep
 * missing.
 *
 * The FUSE server owns it. A failure only ends its work.
 */
#pragma once

#include "fuse_server.h"

/*
 * NULL unless the image's files are tiny, and all of them fit in memory with ease. Borrows both. For a lazy image it
 * rests until prefetching is complete, so that it never waits for a registry.
 */
struct warmer *warmer_start(const struct served_image *served, const char *dir);
/* Any thread may call, for each file whose start the kernel had to ask for, and for whom. It may wait a moment. */
void warmer_note_miss(struct warmer *warmer, uint64_t file_size, pid_t thread);
/* Returns once it has nothing of the mount open, or readers have set it going again. */
void warmer_pause(struct warmer *warmer);
/* Ends its threads, which need the session still to answer. It may be told of misses until it is closed. */
void warmer_stop(struct warmer *warmer);
void warmer_close(struct warmer *warmer);
