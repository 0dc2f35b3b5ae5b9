#include "wire.h"

#include "../common/crc.h"
#include "databake/base/cancel.h"
#include "databake/base/endian.h"

void wire_start(struct wire *wire, struct reader *input)
{
	wire->input = input;
	wire->table = crc_table_make(CRC32C_POLYNOMIAL, sizeof(wire->crc));
	wire->at = wire->end = wire->block;
}

void wire_release(struct wire *wire)
{
	reader_close(wire->input);
	free(wire->table);
	buffer_release(&wire->joined);
}

bool wire_malformed(const char *what, struct error *err)
{
	return error_of_kind(err, ERROR_DAMAGED, "the stream is damaged: %s", what);
}

static bool refill(struct wire *wire, struct error *err)
{
	ssize_t got = cancel_check(err) ? reader_read(wire->input, wire->block, sizeof(wire->block), err) : -1;

	if (got <= 0)
		return got == 0 && error_of_kind(err, ERROR_DAMAGED, "the stream ends before its trailer");
	wire->at = wire->block;
	wire->end = wire->block + got;
	return true;
}

bool wire_varint(struct wire *wire, uint64_t *value, struct error *err)
{
	*value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		if (wire->at == wire->end && !refill(wire, err))
			return false;
		*value |= (uint64_t)(*wire->at & 0x7F) << shift;
		if (*wire->at++ < 0x80)
			return true;
	}
	return wire_malformed("a number does not end", err);
}

bool wire_zigzag(struct wire *wire, int64_t *value, struct error *err)
{
	uint64_t folded;
	bool ok = wire_varint(wire, &folded, err);

	*value = (int64_t)(folded >> 1 ^ -(folded & 1));
	return ok;
}

bool wire_flag(struct wire *wire, bool *value, struct error *err)
{
	uint64_t number;
	bool ok = wire_varint(wire, &number, err) && (number <= 1 || wire_malformed("a flag is neither 0 nor 1", err));

	*value = number;
	return ok;
}

/* Memory grows with the bytes that arrive, not with the size that was promised. */
static const void *join(struct wire *wire, size_t size, struct error *err)
{
	buffer_truncate(&wire->joined, 0);
	while (wire->joined.size < size) {
		if (wire->at == wire->end && !refill(wire, err))
			return NULL;
		size_t step = MIN(size - wire->joined.size, (size_t)(wire->end - wire->at));

		buffer_add(&wire->joined, wire->at, step);
		wire->at += step;
	}
	return wire->joined.data;
}

const void *wire_bytes(struct wire *wire, uint64_t size, struct error *err)
{
	const void *bytes = wire->at;

	if (size > ROW_LIMIT) {
		wire_malformed("a value is longer than 256 MiB", err);
		return NULL;
	}
	if (size <= (size_t)(wire->end - wire->at))
		wire->at += size;
	else
		bytes = join(wire, size, err);
	if (bytes)
		wire->crc = (uint32_t)crc_add(wire->table, wire->crc, bytes, size);
	return bytes;
}

void wire_sum(struct wire *wire, uint64_t value, size_t size)
{
	le64 bytes;

	LE_SET(bytes, value);
	wire->crc = (uint32_t)crc_add(wire->table, wire->crc, bytes, size);
}
