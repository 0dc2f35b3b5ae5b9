#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "databake/base/buffer.h"
#include "databake/io/codec.h"

/* Python's zlib.compress(b"text"). */
static const uint8_t packed[] = { 0x78, 0x9c, 0x2b, 0x49, 0xad, 0x28, 0x01, 0x00, 0x04, 0x67, 0x01, 0xc6 };

static bool unpack(enum codec codec, size_t size, struct buffer *text, struct error *err)
{
	AUTO(reader) *reader = codec_reader(codec, reader_of_memory(packed, size));

	return reader_all(reader, text, KiB, err);
}

static void a_zlib_stream_is_read_only_when_whole(void **state)
{
	(void)state;
	for (size_t size = 0; size <= sizeof(packed); size++) {
		SCOPED(buffer) text = { 0 };
		struct error err = { 0 };

		assert_int_equal(unpack(CODEC_ZLIB, size, &text, &err), size == sizeof(packed));
		if (size == sizeof(packed))
			assert_string_equal(text.data, "text");
		else
			assert_int_equal(err.kind, ERROR_DAMAGED);
	}
}

static void no_bytes_are_no_stream(void **state)
{
	(void)state;
	for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZLIB; codec++) {
		SCOPED(buffer) text = { 0 };
		struct error err = { 0 };

		assert_false(unpack(codec, 0, &text, &err));
		assert_int_equal(err.kind, ERROR_DAMAGED);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_zlib_stream_is_read_only_when_whole),
		cmocka_unit_test(no_bytes_are_no_stream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
