#include "databake/base/digest.h"

#include <assert.h>
#include <string.h>

/* Only the old interface shows the running state, which the check table records. It runs the same assembly as EVP. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"

static_assert(sizeof(SHA256_CTX) <= sizeof(struct sha256), "struct sha256 holds OpenSSL's context");

void sha256_begin(struct sha256 *hash)
{
	SHA256_Init((SHA256_CTX *)hash);
}

void sha256_add(struct sha256 *hash, const void *data, size_t size)
{
	SHA256_Update((SHA256_CTX *)hash, data, size);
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
