/* Threads that hash each other's blobs, against OpenSSL and against a writer that is alone. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <openssl/sha.h>

#include "../lib/seeded.h"
#include "databake/base/cancel.h"
#include "databake/layer/hash_pairing.h"

#define BLOB_SIZE (6 * MiB)
#define THREADS 5

static uint8_t data[BLOB_SIZE + THREADS];

struct job {
	struct pairing_member member;
	uint64_t seed;
	const uint8_t *bytes;
	struct check_writer writer;
};

static void *write_blob(void *context)
{
	struct job *job = context;

	check_writer_begin(&job->writer, BLOB_SIZE);
	for (size_t done = 0, step; done < BLOB_SIZE; done += step) {
		step = seeded_below(&job->seed, 300 * KiB);
		step = MIN(step, BLOB_SIZE - done);
		hash_pairing_add(&job->member, &job->writer, job->bytes + done, step);
	}
	return NULL;
}

static void assert_as_if_alone(struct job *job)
{
	SCOPED(check_writer) alone;
	SCOPED(buffer) blob = { 0 };
	struct check_info info;
	uint8_t expected[SHA256_DIGEST_LENGTH];
	struct digest found = check_writer_end(&job->writer, &info);

	check_writer_begin(&alone, BLOB_SIZE);
	check_writer_add(&alone, job->bytes, BLOB_SIZE);
	check_writer_end(&alone, &info);
	assert_memory_equal(job->writer.table.data, alone.table.data, alone.table.size);
	buffer_add(&blob, job->bytes, BLOB_SIZE);
	buffer_add(&blob, alone.table.data, alone.table.size);
	SHA256((const uint8_t *)blob.data, blob.size, expected);
	assert_memory_equal(found.bytes, expected, DIGEST_SIZE);
	check_writer_release(&job->writer);
}

/* All threads stay members to the end, so the last one waits for partners that never come. */
static void pairing_changes_no_digest_and_no_table(void **state)
{
	struct hash_pairing *pairing = hash_pairing_open(1);
	struct job jobs[THREADS];
	pthread_t threads[THREADS];
	uint64_t seed = 1;
	struct error err;

	(void)state;
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)seeded_below(&seed, 256);
	for (size_t i = 0; i < THREADS; i++)
		jobs[i] = (struct job){ hash_pairing_join(pairing), i + 1, data + i };
	for (size_t i = 0; i < THREADS; i++)
		assert_true(thread_start(&threads[i], write_blob, &jobs[i], &err));
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < THREADS; i++) {
		hash_pairing_leave(&jobs[i].member);
		assert_as_if_alone(&jobs[i]);
	}
	hash_pairing_close(pairing);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(pairing_changes_no_digest_and_no_table) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
