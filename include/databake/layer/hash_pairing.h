/*
 * A blob's SHA-256 is one chain, so only two blobs can be hashed at once. Here the threads that write them meet: one
 * hashes for both, and the other gives up its core meanwhile. That pays only while there are more than two such
 * threads for each core, so at other times each hashes alone. Any thread may call.
 */
#pragma once

#include "databake/layer/check.h"

struct hash_pairing *hash_pairing_open(unsigned cores);
void hash_pairing_close(struct hash_pairing *pairing);

/* One thread's part in it. */
struct pairing_member {
	struct hash_pairing *pairing; /* NULL: it always hashes alone */
	unsigned pause, steps_alone;
};
struct pairing_member hash_pairing_join(struct hash_pairing *pairing);
void hash_pairing_leave(struct pairing_member *member);

/* As check_writer_add(). It waits for a partner for a moment, and ever more seldom while none comes. */
void hash_pairing_add(struct pairing_member *member, struct check_writer *writer, const void *data, size_t size);
