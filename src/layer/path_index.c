#include "databake/layer/path_index.h"

#include <assert.h>
#include <string.h>

#include "databake/base/digest.h"
#include "databake/base/endian.h"

#define MAGIC "DBKINDEX"
#define BUCKET_BITS_LIMIT 24
#define BUCKET_LOAD 256
#define LAYER_MASK 0xFFFFU
#define READ_STEP 1024

struct index_header {
	char magic[8];
	le32 bucket_bits;
};
static_assert(sizeof(struct index_header) == 12, "path index header");

static uint64_t bucket_of(uint64_t hash, unsigned bits)
{
	return bits ? hash >> (64 - bits) : 0;
}

static uint32_t key_of(uint64_t hash, unsigned bits)
{
	return (uint32_t)(hash << bits >> 48);
}

void path_index_add(struct path_index_writer *writer, const char *path, size_t length, unsigned layer)
{
	LIST_PUSH(writer, (hash64(path, length) & ~(uint64_t)LAYER_MASK) | layer);
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void add_number(struct buffer *out, uint64_t value)
{
	le_set(buffer_extend(out, sizeof(le32)), sizeof(le32), value);
}

void path_index_write(struct path_index_writer *writer, struct buffer *out)
{
	uint64_t *items = writer->items;
	size_t count = 0, next = 0;
	unsigned bits = 0;

	while (bits < BUCKET_BITS_LIMIT && writer->count >> bits > BUCKET_LOAD)
		bits++;
	/* Each item becomes its bucket, then its record. */
	for (size_t i = 0; i < writer->count; i++)
		items[i] = bucket_of(items[i], bits) << 32 | key_of(items[i], bits) << 16 | (items[i] & LAYER_MASK);
	if (writer->count)
		qsort(items, writer->count, sizeof(*items), compare_numbers);
	for (size_t i = 0; i < writer->count; i++)
		if (!count || items[count - 1] != items[i])
			items[count++] = items[i];
	buffer_add_string(out, MAGIC);
	add_number(out, bits);
	for (uint64_t bucket = 0; bucket <= 1ULL << bits; bucket++) {
		while (next < count && items[next] >> 32 < bucket)
			next++;
		add_number(out, next);
	}
	for (size_t i = 0; i < count; i++)
		add_number(out, items[i]);
	writer->count = 0;
}

void path_index_writer_release(struct path_index_writer *writer)
{
	free(writer->items);
	*writer = (struct path_index_writer){ 0 };
}

bool path_index_lookup(struct ranged *blob, uint64_t offset, const char *path, bool *holds, size_t layers,
		       struct error *err)
{
	uint64_t hash = hash64(path, strlen(path)), buckets = offset + sizeof(struct index_header), records;
	struct index_header header;
	le32 range[2], part[READ_STEP];
	unsigned bits;

	if (!ranged_read(blob, &header, sizeof(header), offset, err))
		return false;
	bits = (unsigned)LE_GET(header.bucket_bits);
	if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0 || bits > BUCKET_BITS_LIMIT)
		return error_of_kind(err, ERROR_DAMAGED, "the path index is malformed");
	records = buckets + ((1ULL << bits) + 1) * sizeof(le32);
	if (!ranged_read(blob, range, sizeof(range), buckets + bucket_of(hash, bits) * sizeof(le32), err))
		return false;
	for (uint64_t at = LE_GET(range[0]), end = LE_GET(range[1]); at < end; at += READ_STEP) {
		size_t count = MIN(end - at, READ_STEP);

		if (!ranged_read(blob, part, count * sizeof(le32), records + at * sizeof(le32), err))
			return false;
		for (size_t i = 0; i < count; i++) {
			uint64_t record = LE_GET(part[i]);

			if (record >> 16 == key_of(hash, bits) && (record & LAYER_MASK) < layers)
				holds[record & LAYER_MASK] = true;
		}
	}
	return true;
}
