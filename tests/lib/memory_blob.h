/* A blob with a check table, in memory, that counts what is asked of it. */
#pragma once

#include "databake/layer/check.h"
#include "databake/layer/checked_blob.h"

struct memory_blob {
	struct buffer bytes;
	struct layer_info layer;
	uint64_t requests, requested_bytes;
};

static inline uint8_t memory_blob_byte(uint64_t offset)
{
	return (uint8_t)(offset * 0x9E3779B97F4A7C15ULL >> 56);
}

/* Without a table, `size` can be any number. */
static inline struct memory_blob memory_blob_of(size_t size, bool with_table)
{
	struct memory_blob blob = { 0 };
	uint8_t *data = buffer_extend(&blob.bytes, size);
	SCOPED(check_writer) writer = { 0 };

	for (size_t i = 0; i < size; i++)
		data[i] = memory_blob_byte(i);
	if (with_table) {
		check_writer_begin(&writer, size);
		check_writer_add(&writer, data, size);
		check_writer_end(&writer, &blob.layer.check);
		buffer_add(&blob.bytes, writer.table.data, writer.table.size);
	}
	blob.layer.blob.size = blob.bytes.size;
	blob.layer.blob.digest = digest_of(blob.bytes.data, blob.bytes.size);
	return blob;
}

static inline struct reader *memory_blob_serve(void *context, struct byte_range range, double deadline,
					       struct error *err)
{
	struct memory_blob *blob = context;

	(void)deadline, (void)err;
	if (range.offset + range.length > blob->bytes.size)
		abort();
	blob->requests++;
	blob->requested_bytes += range.length;
	return reader_of_memory(blob->bytes.data + range.offset, range.length);
}

static inline struct checked_blob *memory_blob_open(struct memory_blob *blob, struct error *err)
{
	return checked_blob_open(&blob->layer, (struct blob_origin){ memory_blob_serve, blob }, err);
}

static inline void memory_blob_release(struct memory_blob *blob)
{
	buffer_release(&blob->bytes);
}
