#include <string.h>

#include "databake/layer/check.h"

struct check_layout check_layout(uint64_t covered, uint32_t chunk)
{
	struct check_layout layout = { .states = covered / chunk + (covered % chunk != 0) + 1 };

	layout.root_offset = layout.states * DIGEST_SIZE;
	layout.pages = ROUND_UP(layout.root_offset, CHECK_PAGE) / CHECK_PAGE;
	layout.root_size = layout.pages * DIGEST_SIZE;
	layout.size = ROUND_UP(layout.root_offset + layout.root_size, LAYER_BLOCK);
	return layout;
}

static void record_state(struct check_writer *writer)
{
	struct digest state = sha256_state(&writer->hash);

	memcpy(writer->table.data + ROUND_UP(writer->offset, CHECK_CHUNK) / CHECK_CHUNK * DIGEST_SIZE, &state,
	       DIGEST_SIZE);
}

void check_writer_begin(struct check_writer *writer, uint64_t covered)
{
	*writer = (struct check_writer){ 0 };
	buffer_extend(&writer->table, check_layout(covered, CHECK_CHUNK).size);
	sha256_begin(&writer->hash);
	record_state(writer);
}

static size_t left_in_chunk(const struct check_writer *writer)
{
	return CHECK_CHUNK - writer->offset % CHECK_CHUNK;
}

static void advance(struct check_writer *writer, size_t step)
{
	writer->offset += step;
	if (writer->offset % CHECK_CHUNK == 0)
		record_state(writer);
}

void check_writer_add(struct check_writer *writer, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t step = MIN(size - done, left_in_chunk(writer));

		sha256_add(&writer->hash, (const char *)data + done, step);
		done += step;
		advance(writer, step);
	}
}

void check_writers_add(struct check_writer *const writers[2], const char *const data[2], const size_t sizes[2])
{
	size_t both = MIN(sizes[0], sizes[1]);

	for (size_t done = 0, step; done < both; done += step) {
		step = MIN(both - done, MIN(left_in_chunk(writers[0]), left_in_chunk(writers[1])));
		sha256_add_pair(&writers[0]->hash, data[0] + done, &writers[1]->hash, data[1] + done, step);
		advance(writers[0], step);
		advance(writers[1], step);
	}
	for (size_t i = 0; i < 2; i++)
		check_writer_add(writers[i], data[i] + both, sizes[i] - both);
}

struct digest check_writer_end(struct check_writer *writer, struct check_info *info)
{
	struct check_layout layout = check_layout(writer->offset, CHECK_CHUNK);
	char *table = writer->table.data, *root = table + layout.root_offset;

	record_state(writer);
	for (uint64_t page = 0; page < layout.pages; page++) {
		uint64_t start = page * CHECK_PAGE;
		struct digest digest = digest_of(table + start, MIN(CHECK_PAGE, layout.root_offset - start));

		memcpy(root + page * DIGEST_SIZE, &digest, DIGEST_SIZE);
	}
	*info = (struct check_info){ CHECK_CHUNK, writer->offset, digest_of(root, layout.root_size) };
	sha256_add(&writer->hash, table, layout.size);
	return sha256_end(&writer->hash);
}

void check_writer_release(struct check_writer *writer)
{
	buffer_release(&writer->table);
}
