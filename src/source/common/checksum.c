#include "checksum.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "crc.h"
#include "databake/base/text.h"

/* The polynomials are reflected. All these CRCs start from ones and end inverted. */
static const struct algorithm {
	const char *name;
	size_t size;
	const EVP_MD *(*hash)(void);
	uint64_t polynomial;
} algorithms[] = {
	[CHECKSUM_SHA256] = { "SHA-256", DIGEST_SIZE, EVP_sha256, 0 },
	[CHECKSUM_SHA1] = { "SHA-1", SHA1_SIZE, EVP_sha1, 0 },
	[CHECKSUM_GIT_BLOB] = { "git blob hash", SHA1_SIZE, EVP_sha1, 0 },
	[CHECKSUM_MD5] = { "MD5", 16, EVP_md5, 0 },
	[CHECKSUM_CRC32] = { "CRC-32", 4, NULL, 0 },
	[CHECKSUM_CRC32C] = { "CRC-32C", 4, NULL, CRC32C_POLYNOMIAL },
	[CHECKSUM_CRC64_NVME] = { "CRC-64", 8, NULL, 0x9a6c9329ac4bc9b5 },
	[CHECKSUM_CRC64_ECMA] = { "CRC-64", 8, NULL, 0xc96c5795d7870f42 },
};

static const struct offer {
	const char *header, *label;
	enum checksum_kind kind;
	bool of_body; /* with a range, it may describe only that range */
} offers[] = {
	{ "Repr-Digest", "sha-256=", CHECKSUM_SHA256 },
	{ "Digest", "sha-256=", CHECKSUM_SHA256 },
	{ "X-Checksum-Sha256", "", CHECKSUM_SHA256 },
	{ "x-amz-checksum-sha256", "", CHECKSUM_SHA256, true },
	{ "x-amz-checksum-sha1", "", CHECKSUM_SHA1, true },
	{ "x-amz-checksum-crc64nvme", "", CHECKSUM_CRC64_NVME, true },
	{ "x-amz-checksum-crc32c", "", CHECKSUM_CRC32C, true },
	{ "x-amz-checksum-crc32", "", CHECKSUM_CRC32, true },
	{ "x-oss-hash-crc64ecma", "", CHECKSUM_CRC64_ECMA },
	{ "x-goog-hash", "crc32c=", CHECKSUM_CRC32C },
	{ "Content-MD5", "", CHECKSUM_MD5, true },
};

static struct digest big_endian(uint64_t number, size_t size)
{
	struct digest value = { 0 };

	while (size--) {
		value.bytes[size] = (uint8_t)number;
		number >>= 8;
	}
	return value;
}

/* The sum of a multipart upload's sums ends in "-PARTS", which makes it the wrong length here. */
static bool parse_value(struct checksum *checksum, const char *text)
{
	size_t size = algorithms[checksum->kind].size, length = strlen(text);
	uint8_t decoded[DIGEST_SIZE + 2];
	uint64_t number;

	if (checksum->kind == CHECKSUM_CRC64_ECMA) {
		if (!text_to_u64(text, &number))
			return false;
		checksum->value = big_endian(number, size);
		return true;
	}
	if (size >= 16 && length == 2 * size)
		return text_from_hex(checksum->value.bytes, size, text);
	if (length != (size + 2) / 3 * 4 || EVP_DecodeBlock(decoded, (const uint8_t *)text, (int)length) < (int)size)
		return false;
	memcpy(checksum->value.bytes, decoded, size);
	return true;
}

struct checksum checksum_parse(enum checksum_kind kind, const char *text)
{
	struct checksum checksum = { .kind = kind };

	return parse_value(&checksum, text) ? checksum : (struct checksum){ 0 };
}

struct checksum checksum_offered(const struct http_response *response)
{
	const char *type = http_header(response, "x-amz-checksum-type");
	const char *stored = http_header(response, "x-goog-stored-content-encoding");
	bool is_part = response->length != http_total_size(response);

	/* Google gives the sums of the stored bytes even when it sends them unpacked. */
	if ((type && !strcasecmp(type, "COMPOSITE")) ||
	    (stored && !strcmp(stored, "gzip") && !http_header(response, "Content-Encoding")))
		return (struct checksum){ 0 };
	for (const struct offer *offer = offers; offer < offers + COUNT_OF(offers); offer++) {
		AUTO_FREE char *values = http_header_list(response, offer->header);
		char *value = values ? strcasestr(values, offer->label) : NULL;
		struct checksum checksum = { .kind = offer->kind };

		if (!value || (is_part && offer->of_body))
			continue;
		value += strlen(offer->label);
		value += *value == ':';
		value[strcspn(value, ":,; ")] = '\0';
		if (parse_value(&checksum, value))
			return checksum;
	}
	return (struct checksum){ 0 };
}

struct checked {
	struct reader reader;
	struct reader *content;
	struct checksum expected;
	const struct algorithm *algorithm;
	bool matched;
	EVP_MD_CTX *hash;
	uint64_t crc;
	struct crc_table *table;
};

static bool compare(struct checked *checked, struct error *err)
{
	const struct algorithm *algorithm = checked->algorithm;
	char got[2 * DIGEST_SIZE + 1], wanted[2 * DIGEST_SIZE + 1];
	struct digest value = { 0 };

	if (!algorithm->hash)
		value = big_endian(checked->crc, algorithm->size);
	else if (!checked->hash || !EVP_DigestFinal_ex(checked->hash, value.bytes, NULL))
		return error_set(err, "OpenSSL cannot compute the %s to check", algorithm->name);
	checked->matched = digest_equal(&value, &checked->expected.value);
	if (checked->matched)
		return true;
	text_to_hex(got, value.bytes, algorithm->size);
	text_to_hex(wanted, checked->expected.value.bytes, algorithm->size);
	error_of_kind(err, ERROR_DAMAGED, "the data has %s %s, but the server lists %s", algorithm->name, got, wanted);
	return error_hint(
		err, "the file is damaged on the server or on its way; if a proxy or mirror is in use, try without");
}

static ssize_t checked_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct checked *checked = (struct checked *)self;
	ssize_t got = reader_read(checked->content, data, size, err);

	if (got <= 0)
		return got == 0 && (checked->matched || compare(checked, err)) ? 0 : -1;
	if (checked->hash)
		EVP_DigestUpdate(checked->hash, data, (size_t)got);
	else if (checked->table)
		checked->crc = crc_add(checked->table, checked->crc, data, (size_t)got);
	else
		checked->crc = crc32_z((uLong)checked->crc, data, (size_t)got);
	return got;
}

static void checked_close(struct reader *self)
{
	struct checked *checked = (struct checked *)self;

	reader_close(checked->content);
	EVP_MD_CTX_free(checked->hash);
	free(checked->table);
	free(checked);
}

static EVP_MD_CTX *begin_hash(enum checksum_kind kind, uint64_t size)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	char head[32];

	if (!hash || !EVP_DigestInit_ex(hash, algorithms[kind].hash(), NULL)) {
		EVP_MD_CTX_free(hash);
		return NULL;
	}
	if (kind == CHECKSUM_GIT_BLOB)
		EVP_DigestUpdate(hash, head, (size_t)snprintf(head, sizeof(head), "blob %" PRIu64, size) + 1);
	return hash;
}

struct reader *checksum_reader(struct reader *content, const struct checksum *expected, uint64_t size)
{
	if (!content || expected->kind == CHECKSUM_NONE)
		return content;
	struct checked *checked = NEW(struct checked);

	checked->reader = (struct reader){ checked_read, checked_close };
	checked->content = content;
	checked->expected = *expected;
	checked->algorithm = &algorithms[expected->kind];
	if (checked->algorithm->hash)
		checked->hash = begin_hash(expected->kind, size);
	else if (checked->algorithm->polynomial)
		checked->table = crc_table_make(checked->algorithm->polynomial, checked->algorithm->size);
	return &checked->reader;
}
