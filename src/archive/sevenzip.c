/*
 * libarchive allocates whatever a 7z's index asks for, and an index is compressed, so a few kilobytes can ask for many
 * gigabytes. This reads the index as far as its number of files, and adds up what libarchive would need.
 */
#include "sevenzip.h"

#include <assert.h>
#include <lzma.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "databake/io/codec.h"
#include "databake/io/machine.h"
#include "libarchive.h"

/* Ten million files take about half of this. */
#define INDEX_MEMORY_LIMIT (4 * GiB)
/* What libarchive keeps for each, rounded up. */
#define FILE_WEIGHT 80
#define STREAM_WEIGHT 24
#define CODER_WEIGHT 256
#define PROPERTIES_KEPT 5
#define CODER_IS_COMPLEX 0x10
#define CODER_HAS_PROPERTIES 0x20

enum tag {
	TAG_END,
	TAG_INDEX,
	TAG_ARCHIVE_PROPERTIES,
	TAG_STREAMS = 4,
	TAG_FILES,
	TAG_PACKS,
	TAG_FOLDERS,
	TAG_SUBSTREAMS,
	TAG_SIZES,
	TAG_CRCS,
	TAG_FOLDER_LIST,
	TAG_UNPACKED_SIZES,
	TAG_SUBSTREAM_COUNTS,
	TAG_PACKED_INDEX = 0x17,
};

enum method {
	METHOD_COPY,
	METHOD_LZMA2 = 0x21,
	METHOD_LZMA = 0x030101,
	METHOD_PPMD = 0x030401,
	METHOD_AES = 0x06f10701,
};

struct start_header {
	uint8_t magic[6], version[2];
	le32 crc;
	le64 index_offset, index_size; /* the offset counts from the end of this header */
	le32 index_crc;
};
static_assert(sizeof(struct start_header) == 32, "7z start header");

struct coder {
	uint64_t method, unpacked_size;
	uint8_t properties[PROPERTIES_KEPT];
	bool starts_folder, has_crc;
};

/* After a failure every read gives 0, so that the grammar needs no check at each step. */
struct index {
	struct reader *input;
	lzma_stream lzma;
	bool is_packed, failed;
	struct error *err;
	uint64_t memory, memory_limit, pack_offset, pack_size, folders;
	struct {
		struct coder *items;
		size_t count, capacity;
	} coders;
	size_t at, size;
	uint8_t packed[4 * KiB], bytes[4 * KiB];
};

static void index_release(struct index *index)
{
	reader_close(index->input);
	lzma_end(&index->lzma);
	free(index->coders.items);
}

static void expect(struct index *index, bool is_sound)
{
	if (!is_sound && !index->failed)
		index->failed = !error_of_kind(index->err, ERROR_DAMAGED, "the 7z archive's index is damaged");
}

static size_t read_input(struct index *index, uint8_t *data)
{
	ssize_t got = reader_read(index->input, data, sizeof(index->bytes), index->err);

	index->failed |= got < 0;
	return MAX(got, 0);
}

static size_t unpack_more(struct index *index)
{
	lzma_stream *lzma = &index->lzma;

	lzma->next_out = index->bytes;
	lzma->avail_out = sizeof(index->bytes);
	for (lzma_ret status = LZMA_OK; status == LZMA_OK && lzma->next_out == index->bytes && !index->failed;) {
		if (!lzma->avail_in) {
			lzma->avail_in = read_input(index, index->packed);
			lzma->next_in = index->packed;
		}
		status = lzma_code(lzma, LZMA_RUN);
	}
	return sizeof(index->bytes) - lzma->avail_out;
}

static unsigned read_byte(struct index *index)
{
	if (index->at == index->size && !index->failed) {
		index->size = index->is_packed ? unpack_more(index) : read_input(index, index->bytes);
		index->at = 0;
		expect(index, index->size);
	}
	return index->failed ? 0 : index->bytes[index->at++];
}

/* Each leading one of the first byte stands for a low byte that follows. */
static uint64_t read_number(struct index *index)
{
	unsigned first = read_byte(index), length = 0;
	uint64_t number = 0;

	for (; length < 8 && first & (0x80 >> length); length++)
		number |= (uint64_t)read_byte(index) << 8 * length;
	return length < 8 ? number | (uint64_t)(first & (0x7f >> length)) << 8 * length : number;
}

static void skip_numbers(struct index *index, uint64_t count)
{
	while (count-- && !index->failed)
		read_number(index);
}

static void skip_bytes(struct index *index, uint64_t count)
{
	while (count-- && !index->failed)
		read_byte(index);
}

/* Returns `count`, or 0 if that many are too many. */
static uint64_t charge(struct index *index, uint64_t count, uint64_t weight)
{
	if (!index->failed && count > (index->memory_limit - index->memory) / weight) {
		error_set(index->err, "the 7z archive's index would take more than the limit of %s of memory",
			  text_of_size(index->memory_limit).text);
		index->failed = !error_hint(
			index->err, "if it is no decompression bomb, unpack it with `7z x` and bake the directory");
	}
	count = index->failed ? 0 : count;
	index->memory += count * weight;
	return count;
}

/* With `folders`, the first coder of each is told whether its folder has one. */
static void read_crcs(struct index *index, uint64_t count, struct coder *folders)
{
	bool has_all = read_byte(index);
	uint64_t present = 0;

	for (uint64_t i = 0, bits = 0; i < count && !index->failed; i++, bits <<= 1) {
		if (i % 8 == 0)
			bits = has_all ? 0xff : read_byte(index);
		present += bits >> 7 & 1;
		while (folders && !folders->starts_folder)
			folders++;
		if (folders)
			folders++->has_crc = bits >> 7 & 1;
	}
	skip_bytes(index, present * sizeof(le32));
}

/* A section may have `count` CRCs before its end. `tag` has been read already. */
static void end_section(struct index *index, unsigned tag, uint64_t count, struct coder *folders)
{
	if (tag == TAG_CRCS) {
		read_crcs(index, count, folders);
		tag = read_byte(index);
	}
	expect(index, tag == TAG_END);
}

static void read_packs(struct index *index)
{
	index->pack_offset = read_number(index);
	uint64_t count = charge(index, read_number(index), STREAM_WEIGHT);
	unsigned tag = read_byte(index);

	if (tag == TAG_SIZES) {
		index->pack_size = count ? read_number(index) : 0;
		skip_numbers(index, count ? count - 1 : 0);
		tag = read_byte(index);
	}
	end_section(index, tag, count, NULL);
}

/* A folder is a chain of coders, each with one output, that gives the content of some files. */
static void read_folder(struct index *index)
{
	uint64_t count = charge(index, read_number(index), CODER_WEIGHT), inputs = 0;

	for (uint64_t i = 0; i < count && !index->failed; i++) {
		struct coder coder = { .starts_folder = i == 0 };
		unsigned flags = read_byte(index);

		for (unsigned length = flags & 0xf; length; length--)
			coder.method = coder.method << 8 | read_byte(index);
		inputs += charge(index, flags & CODER_IS_COMPLEX ? read_number(index) : 1, STREAM_WEIGHT);
		expect(index, !(flags & CODER_IS_COMPLEX) || read_number(index) == 1);
		uint64_t size = flags & CODER_HAS_PROPERTIES ? charge(index, read_number(index), 1) : 0;

		for (uint64_t at = 0; at < MIN(size, PROPERTIES_KEPT); at++)
			coder.properties[at] = read_byte(index);
		skip_bytes(index, size - MIN(size, PROPERTIES_KEPT));
		LIST_PUSH(&index->coders, coder);
	}
	expect(index, count && inputs >= count);
	/* Pairs of numbers bind outputs to inputs. The inputs that are left over are listed if there are several. */
	skip_numbers(index, 2 * (count - 1) + (inputs > count ? inputs - count + 1 : 0));
}

/* An LZMA dictionary is touched only as far as the content is long. */
static uint64_t memory_of(const struct coder *coder)
{
	unsigned code = MIN(coder->properties[0], 40);

	if (coder->method == METHOD_LZMA2)
		return MIN((uint64_t)(2 | (code & 1)) << (code / 2 + 11), coder->unpacked_size);
	if (coder->method == METHOD_LZMA)
		return MIN(le_get(coder->properties + 1, 4), coder->unpacked_size);
	return coder->method == METHOD_PPMD ? le_get(coder->properties + 1, 4) : 0;
}

static void read_folders(struct index *index)
{
	expect(index, read_byte(index) == TAG_FOLDER_LIST);
	index->folders = charge(index, read_number(index), STREAM_WEIGHT);
	expect(index, read_byte(index) == 0);
	for (uint64_t i = 0; i < index->folders && !index->failed; i++)
		read_folder(index);
	expect(index, read_byte(index) == TAG_UNPACKED_SIZES);
	for (size_t i = 0; i < index->coders.count && !index->failed; i++) {
		index->coders.items[i].unpacked_size = read_number(index);
		index->failed |= !codec_check_window("7z", memory_of(&index->coders.items[i]), index->err);
	}
	end_section(index, read_byte(index), index->folders, index->coders.items);
}

/* A folder's last size is implied, and so is the CRC of a folder that holds one file. */
static void read_substreams(struct index *index)
{
	unsigned tag = read_byte(index);
	uint64_t sizes = 0, crcs = 0;

	for (size_t i = 0; i < index->coders.count; i++) {
		if (!index->coders.items[i].starts_folder)
			continue;
		uint64_t count = charge(index, tag == TAG_SUBSTREAM_COUNTS ? read_number(index) : 1, STREAM_WEIGHT);

		sizes += count ? count - 1 : 0;
		crcs += count == 1 && index->coders.items[i].has_crc ? 0 : count;
	}
	if (tag == TAG_SUBSTREAM_COUNTS)
		tag = read_byte(index);
	if (tag == TAG_SIZES) {
		skip_numbers(index, sizes);
		tag = read_byte(index);
	}
	end_section(index, tag, crcs, NULL);
}

static void read_streams(struct index *index)
{
	static void (*const sections[])(struct index *) = { read_packs, read_folders, read_substreams };
	unsigned tag = read_byte(index);

	for (size_t i = 0; i < COUNT_OF(sections); i++)
		if (tag == TAG_PACKS + i) {
			sections[i](index);
			tag = read_byte(index);
		}
	expect(index, tag == TAG_END);
}

/* Goes on with the bytes at `offset` from the end of the start header. */
static void read_from(struct index *index, struct volume *volume, uint64_t offset, uint64_t size)
{
	uint64_t space = volume->size - sizeof(struct start_header);

	reader_close(TAKE(index->input));
	if (offset > space || size > space - offset)
		error_of_kind(index->err, ERROR_DAMAGED, "the 7z archive is cut short");
	else
		index->input = volume_read(volume, sizeof(struct start_header) + offset, size, index->err);
	index->failed = !index->input;
	index->at = index->size = 0;
}

/* What has been read describes the real index as a folder. */
static void enter_packed_index(struct index *index, struct volume *volume)
{
	for (size_t i = 0; i < index->coders.count && !index->failed; i++)
		if (index->coders.items[i].method == METHOD_AES)
			index->failed = !refuse_encrypted(index->err);
	expect(index, index->coders.count == 1);
	if (index->failed)
		return;
	const struct coder coder = index->coders.items[0];
	bool is_lzma2 = coder.method == METHOD_LZMA2;
	lzma_filter filters[] = { { is_lzma2 ? LZMA_FILTER_LZMA2 : LZMA_FILTER_LZMA1 }, { LZMA_VLI_UNKNOWN } };

	index->coders.count = 0;
	index->is_packed = coder.method != METHOD_COPY;
	charge(index, coder.unpacked_size, 1);
	expect(index, !index->is_packed || ((is_lzma2 || coder.method == METHOD_LZMA) &&
					    lzma_properties_decode(filters, NULL, coder.properties,
								   is_lzma2 ? 1 : PROPERTIES_KEPT) == LZMA_OK));
	if (filters->options && !index->failed) {
		((lzma_options_lzma *)filters->options)->dict_size = memory_of(&coder);
		expect(index, lzma_raw_decoder(&index->lzma, filters) == LZMA_OK);
	}
	free(filters->options);
	if (!index->failed)
		read_from(index, volume, index->pack_offset, index->pack_size);
}

bool sevenzip_check(struct volume *volume, struct error *err)
{
	SCOPED(index) index = { .err = err, .memory_limit = MIN(INDEX_MEMORY_LIMIT, machine_memory_ceiling() / 2) };
	struct start_header header;

	if (!volume_read_at(volume, &header, sizeof(header), 0, err))
		return false;
	read_from(&index, volume, LE_GET(header.index_offset), LE_GET(header.index_size));
	if (!charge(&index, LE_GET(header.index_size), 1))
		return !index.failed;
	unsigned tag = read_byte(&index);

	if (tag == TAG_PACKED_INDEX) {
		read_streams(&index);
		enter_packed_index(&index, volume);
		tag = read_byte(&index);
	}
	expect(&index, tag == TAG_INDEX);
	tag = read_byte(&index);
	if (tag == TAG_ARCHIVE_PROPERTIES) {
		while (read_byte(&index) != TAG_END && charge(&index, 1, STREAM_WEIGHT))
			skip_bytes(&index, charge(&index, read_number(&index), 1));
		tag = read_byte(&index);
	}
	if (tag == TAG_STREAMS) {
		read_streams(&index);
		tag = read_byte(&index);
	}
	if (tag == TAG_FILES)
		charge(&index, read_number(&index), FILE_WEIGHT);
	return !index.failed;
}
