/* The input damages a blob and picks ranges to read. A read may fail, but must never give a wrong byte. */
#include "../lib/memory_blob.h"
#include "databake/base/endian.h"

#include <string.h>

#define COVERED (3 * CHECK_CHUNK + LAYER_BLOCK)

struct step {
	uint8_t action, value;
	le32 offset;
	le16 length;
};

static bool read_range(struct checked_blob *blob, bool cached, uint64_t offset, size_t length)
{
	AUTO_FREE uint8_t *data = memory_zeroed(1, length + 1);
	struct error err;
	AUTO(reader) *stream = cached ? NULL : checked_blob_read(blob, offset, length, &err);
	bool ok = cached ? ranged_read(checked_blob_ranged(blob), data, length, offset, &err)
			 : stream && reader_exactly(stream, data, length, &err);

	for (size_t i = 0; ok && i < length; i++)
		if (data[i] != memory_blob_byte(offset + i))
			abort();
	return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(memory_blob) stored = memory_blob_of(COVERED, true);
	struct error err;
	AUTO(checked_blob) *blob = memory_blob_open(&stored, &err);

	for (const struct step *step = (const struct step *)data; size >= sizeof(*step);
	     step++, size -= sizeof(*step)) {
		uint64_t offset = LE_GET(step->offset) % stored.bytes.size;

		if (step->action % 4 == 0)
			stored.bytes.data[step->action & 4 ? offset : COVERED + offset % LAYER_BLOCK] ^= step->value;
		else
			read_range(blob, step->action & 1, offset, LE_GET(step->length));
	}
	AUTO(checked_blob) *fresh = memory_blob_open(&stored, &err);
	struct digest digest = digest_of(stored.bytes.data, stored.bytes.size);

	if ((read_range(fresh, false, 0, COVERED) && checked_blob_close_chain(fresh, &err)) !=
	    digest_equal(&digest, &stored.layer.blob.digest))
		abort();
	return 0;
}
