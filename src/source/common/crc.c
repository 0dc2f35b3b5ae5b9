#include "crc.h"

#include "databake/base/memory.h"

struct crc_table {
	uint64_t ones;
	uint64_t steps[8][256]; /* to take eight bytes at a time */
};

struct crc_table *crc_table_make(uint64_t polynomial, size_t size)
{
	struct crc_table *table = NEW(struct crc_table);
	uint64_t(*steps)[256] = table->steps;

	table->ones = UINT64_MAX >> (64 - 8 * size);
	for (unsigned byte = 0; byte < 256; byte++) {
		uint64_t crc = byte;

		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
		steps[0][byte] = crc;
	}
	for (unsigned i = 1; i < 8; i++)
		for (unsigned byte = 0; byte < 256; byte++)
			steps[i][byte] = steps[i - 1][byte] >> 8 ^ steps[0][steps[i - 1][byte] & 0xff];
	return table;
}

uint64_t crc_add(const struct crc_table *table, uint64_t crc, const void *data, size_t size)
{
	const uint8_t *bytes = data;

	crc ^= table->ones;
	for (; size >= 8; size -= 8, bytes += 8) {
		uint64_t next = 0;

#pragma GCC unroll 8
		for (unsigned i = 0; i < 8; i++)
			next ^= table->steps[7 - i][(uint8_t)(crc >> 8 * i) ^ bytes[i]];
		crc = next;
	}
	while (size--)
		crc = crc >> 8 ^ table->steps[0][(uint8_t)crc ^ *bytes++];
	return crc ^ table->ones;
}
