#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "databake/source/prefetch.h"

#define LARGE (9 * MiB)
#define FILES 5

/* As an LFS server that is busy when it is first asked for a range. */
struct hesitant {
	struct source source;
	const char *zeros;
	unsigned questions;
	atomic_uint opens;
};

static struct reader *open_zeros(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				 struct error *err)
{
	struct hesitant *source = (struct hesitant *)self;

	(void)err;
	source->opens++;
	return reader_of_memory(source->zeros, MIN(length, entry->size - offset));
}

static bool is_seekable(struct source *self, const struct entry *entry)
{
	(void)entry;
	return ((struct hesitant *)self)->questions++ > 0;
}

static void each_file_is_fetched_once_though_the_source_changes_its_mind(void **state)
{
	static const struct source_ops ops = { .open = open_zeros };
	AUTO_FREE char *zeros = memory_zeroed(LARGE, 1);
	struct hesitant source = { { .ops = &ops, .remote = true, .seekable = is_seekable }, zeros };
	struct entry files[FILES], *list[FILES];
	struct error err;

	(void)state;
	for (size_t i = 0; i < FILES; i++) {
		files[i] = (struct entry){ .source = &source.source, .size = i ? 1 : LARGE, .type = ENTRY_FILE };
		list[i] = &files[i];
	}

	AUTO(prefetch) *prefetch = prefetch_start(256 * MiB);
	AUTO(prefetch_run) *run = prefetch_run_open(prefetch, list, FILES);

	for (size_t i = 0; i < FILES; i++) {
		AUTO(reader) *reader = prefetch_read(run, list[i], &err);

		assert_true(reader && reader_drain(reader, &err));
	}
	assert_int_equal(source.opens, FILES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_file_is_fetched_once_though_the_source_changes_its_mind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
