/* Two streams at once, against OpenSSL's one-shot SHA-256. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <openssl/sha.h>

#include "../lib/seeded.h"
#include "databake/base/digest.h"
#include "databake/base/memory.h"

#define DATA_SIZE 70000

static uint8_t data[DATA_SIZE];

static void assert_digest_of(struct sha256 *hash, const uint8_t *bytes, size_t size)
{
	struct digest found = sha256_end(hash);
	uint8_t expected[SHA256_DIGEST_LENGTH];

	SHA256(bytes, size, expected);
	assert_memory_equal(found.bytes, expected, DIGEST_SIZE);
}

static void a_pair_gives_openssls_digests_at_any_length_and_alignment(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (size_t i = 0; i < DATA_SIZE; i++)
		data[i] = (uint8_t)seeded_below(&seed, 256);
	for (size_t round = 0; round < 2000; round++) {
		const uint8_t *a_data = data + seeded_below(&seed, 999), *b_data = data + seeded_below(&seed, 999);
		size_t a_start = seeded_below(&seed, 200), b_start = round % 2 ? seeded_below(&seed, 200) : a_start;
		size_t size = round < 400 ? round : seeded_below(&seed, 66000), rest = seeded_below(&seed, 130);
		struct sha256 a, b;

		sha256_begin(&a);
		sha256_begin(&b);
		sha256_add(&a, a_data, a_start);
		sha256_add(&b, b_data, b_start);
		sha256_add_pair(&a, a_data + a_start, &b, b_data + b_start, size);
		sha256_add(&b, b_data + b_start + size, rest);
		assert_digest_of(&a, a_data, a_start + size);
		assert_digest_of(&b, b_data, b_start + size + rest);
	}
}

/* OpenSSL counts bits in two 32-bit halves, and the lower one overflows at 512 MiB. */
static void a_pair_goes_on_from_known_states_at_any_offset(void **state)
{
	const struct digest start = digest_of("state", 5);

	(void)state;
	for (uint64_t offset = 512 * MiB - 128; offset < 1024 * GiB; offset = offset * 2 + 128) {
		struct sha256 a, b, alone;

		sha256_resume(&a, &start, offset);
		b = alone = a;
		sha256_add_pair(&a, data, &b, data, 1000);
		sha256_add(&alone, data, 1000);

		struct digest expected = sha256_end(&alone), first = sha256_end(&a), second = sha256_end(&b);

		assert_true(digest_equal(&first, &expected) && digest_equal(&second, &expected));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pair_gives_openssls_digests_at_any_length_and_alignment),
		cmocka_unit_test(a_pair_goes_on_from_known_states_at_any_offset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
