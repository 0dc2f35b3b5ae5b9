/* The input is a cache's ledger, and then its index. What parses must be written back as it was read. */
#include <libdeflate.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../src/cache/index.h"
#include "databake/base/endian.h"
#include "databake/base/memory.h"
#include "databake/io/file.h"

#define HEADER 128

static void use_index(struct ledger *ledger, const uint8_t *data, size_t size)
{
	AUTO_FD int fd = memfd_create("index", 0);
	uint64_t tag = le_get(data, MIN(size, 8));
	struct chunk_location place = { SEGMENT_ID(1, SEGMENT_KEPT), 512 };
	struct error err;

	ledger->limit %= GiB;
	if (!file_write_all(fd, data, size, &err) || !chunk_index_resize(fd, ledger, &err))
		abort();
	struct index_view writing = { fd, ledger->limit }, reading = writing;

	chunk_index_add(&writing, ledger, tag, place);
	chunk_index_flush(&writing);
	if (chunk_index_find(&reading, tag).offset != place.offset)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct ledger ledger, again;
	static uint8_t encoded[LEDGER_BYTES_MAX];
	AUTO_FREE uint8_t *copy = memcpy(memory_zeroed(1, size + 1), data, size);
	size_t length = size < HEADER ? SIZE_MAX : HEADER + 32 * le_get(data + 20, 4);
	struct error err;

	ledger_parse(&ledger, data, size, &err);
	/* The fuzzer would never get past the checksum. */
	if (length <= size)
		le_set(copy + 12, 4, libdeflate_crc32(0, copy + 16, length - 16));
	if (!ledger_parse(&ledger, copy, size, &err))
		return 0;
	if (ledger_encode(&ledger, encoded) != length ||
	    memcmp(encoded + HEADER, data + HEADER, length - HEADER) != 0 ||
	    !ledger_parse(&again, encoded, length, &err))
		abort();
	for (size_t i = 0; i < ledger.count; i++)
		if (ledger_find(&ledger, ledger.segments[i].id) != &ledger.segments[i])
			abort();
	use_index(&ledger, data + length, size - length);
	return 0;
}
