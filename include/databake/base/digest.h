/*
 * Two hash functions: SHA-256 identifies content, and a quick 64-bit hash serves for paths and versions. Nothing here
 * allocates. Any thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DIGEST_SIZE 32
#define SHA256_BLOCK_SIZE 64

struct digest {
	uint8_t bytes[DIGEST_SIZE];
};

struct digest_text {
	char text[sizeof("sha256:") + 2 * DIGEST_SIZE];
};
#define DIGEST_HEX_OFFSET (sizeof("sha256:") - 1)

struct digest digest_of(const void *data, size_t size);
struct digest_text digest_format(const struct digest *digest); /* "sha256:..." */
bool digest_parse(struct digest *digest, const char *text);    /* needs the "sha256:" */
bool digest_equal(const struct digest *a, const struct digest *b);

/* A hash in progress. Holds no pointers, so it needs no release. */
struct sha256 {
	uint64_t opaque[16];
};
void sha256_begin(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *data, size_t size);
/* Adds `size` bytes to each of two hashes. With SHA-NI that takes little longer than adding them to one. */
void sha256_add_pair(struct sha256 *a, const void *a_data, struct sha256 *b, const void *b_data, size_t size);
/* For fingerprints: these add a value so that no two lists of values give the same bytes. NULL counts as "". */
void sha256_add_number(struct sha256 *hash, uint64_t value);
void sha256_add_text(struct sha256 *hash, const char *text);
struct digest sha256_end(struct sha256 *hash);
/* The running state, as eight big-endian words. Only after a multiple of SHA256_BLOCK_SIZE bytes. */
struct digest sha256_state(const struct sha256 *hash);
/* Goes on from a state that was taken after `offset` bytes. */
void sha256_resume(struct sha256 *hash, const struct digest *state, uint64_t offset);

/* Part of the image format (docs/format.md): it places layer cuts and path index records. Not for secrets. */
uint64_t hash64(const void *data, size_t size);
/* Joins two numbers into one, alike on every machine. */
uint64_t hash64_pair(uint64_t first, uint64_t second);
