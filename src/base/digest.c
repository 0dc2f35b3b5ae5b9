#include "databake/base/digest.h"

#include <assert.h>
#include <string.h>

/* Only the old interface shows the running state, which the check table records. It runs the same assembly as EVP. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "sha256_pair.h"

static_assert(sizeof(SHA256_CTX) <= sizeof(struct sha256), "struct sha256 holds OpenSSL's context");

void sha256_begin(struct sha256 *hash)
{
	SHA256_Init((SHA256_CTX *)hash);
}

void sha256_add(struct sha256 *hash, const void *data, size_t size)
{
	SHA256_Update((SHA256_CTX *)hash, data, size);
}

/* Adds the bytes that complete the current block, if there are that many. Returns how many it took. */
static size_t fill_block(SHA256_CTX *hash, const void *data, size_t size)
{
	size_t step = MIN(size, (SHA256_BLOCK_SIZE - hash->num) % SHA256_BLOCK_SIZE);

	SHA256_Update(hash, data, step);
	return step;
}

static void count_bytes(SHA256_CTX *hash, uint64_t size)
{
	uint64_t bits = ((uint64_t)hash->Nh << 32 | hash->Nl) + size * 8;

	hash->Nl = (uint32_t)bits;
	hash->Nh = (uint32_t)(bits >> 32);
}

void sha256_add_pair(struct sha256 *a, const void *a_data, struct sha256 *b, const void *b_data, size_t size)
{
	const uint8_t *a_bytes = a_data, *b_bytes = b_data;
	SHA256_CTX first, second;

	memcpy(&first, a, sizeof(first));
	memcpy(&second, b, sizeof(second));

	size_t a_done = fill_block(&first, a_bytes, size), b_done = fill_block(&second, b_bytes, size);
	size_t blocks = (size - MAX(a_done, b_done)) / SHA256_BLOCK_SIZE;
	size_t paired = sha256_pair_blocks(first.h, a_bytes + a_done, second.h, b_bytes + b_done, blocks)
				? blocks * SHA256_BLOCK_SIZE
				: 0;

	count_bytes(&first, paired);
	count_bytes(&second, paired);
	SHA256_Update(&first, a_bytes + a_done + paired, size - a_done - paired);
	SHA256_Update(&second, b_bytes + b_done + paired, size - b_done - paired);
	memcpy(a, &first, sizeof(first));
	memcpy(b, &second, sizeof(second));
}

void sha256_add_number(struct sha256 *hash, uint64_t value)
{
	le64 bytes;

	LE_SET(bytes, value);
	sha256_add(hash, bytes, sizeof(bytes));
}

void sha256_add_text(struct sha256 *hash, const char *text)
{
	sha256_add(hash, text ? text : "", text ? strlen(text) + 1 : 1);
}

struct digest sha256_end(struct sha256 *hash)
{
	struct digest digest;

	SHA256_Final(digest.bytes, (SHA256_CTX *)hash);
	return digest;
}

struct digest sha256_state(const struct sha256 *hash)
{
	struct digest state;
	SHA256_CTX inner;

	memcpy(&inner, hash, sizeof(inner));
	assert(inner.num == 0);
	for (size_t i = 0; i < DIGEST_SIZE; i++)
		state.bytes[i] = (uint8_t)(inner.h[i / 4] >> (24 - 8 * (i % 4)));
	return state;
}

void sha256_resume(struct sha256 *hash, const struct digest *state, uint64_t offset)
{
	SHA256_CTX inner;

	SHA256_Init(&inner);
	for (size_t i = 0; i < DIGEST_SIZE; i++)
		inner.h[i / 4] = inner.h[i / 4] << 8 | state->bytes[i];
	inner.Nl = (uint32_t)(offset << 3);
	inner.Nh = (uint32_t)(offset >> 29);
	memcpy(hash, &inner, sizeof(inner));
}

struct digest digest_of(const void *data, size_t size)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add(&hash, data, size);
	return sha256_end(&hash);
}

struct digest_text digest_format(const struct digest *digest)
{
	struct digest_text result = { "sha256:" };

	text_to_hex(result.text + DIGEST_HEX_OFFSET, digest->bytes, DIGEST_SIZE);
	return result;
}

bool digest_parse(struct digest *digest, const char *text)
{
	const char *hex = text ? text_after(text, "sha256:") : NULL;

	return hex && text_from_hex(digest->bytes, DIGEST_SIZE, hex);
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
	return memcmp(a->bytes, b->bytes, DIGEST_SIZE) == 0;
}

uint64_t hash64(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint64_t hash = 0xCBF29CE484222325;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ bytes[i]) * 0x100000001B3;
	/* FNV-1a alone orders names that differ in their last digit almost as the digits are. */
	hash = (hash ^ hash >> 30) * 0xBF58476D1CE4E5B9;
	hash = (hash ^ hash >> 27) * 0x94D049BB133111EB;
	return hash ^ hash >> 31;
}

uint64_t hash64_pair(uint64_t first, uint64_t second)
{
	le64 pair[2];

	LE_SET(pair[0], first);
	LE_SET(pair[1], second);
	return hash64(pair, sizeof(pair));
}
