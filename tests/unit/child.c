#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "databake/io/child.h"

static struct child *start_script(const char *script)
{
	struct error err;
	struct child *child =
		child_start((const char *[]){ "sh", "-c", script, NULL }, &(struct child_options){ "sh", 30 }, &err);

	assert_non_null(child);
	return child;
}

static void a_script_can_open_its_streams_by_name(void **state)
{
	AUTO(child) *child = start_script("cat /dev/stdin >/dev/stdout; echo sorry >/dev/stderr; exit 3");
	SCOPED(buffer) output = { 0 };
	struct error err;

	(void)state;
	assert_true(child_write(child, "hello", 5, &err));
	assert_false(child_collect(child, &output, &err));
	assert_string_equal(buffer_text(&output), "hello");
	assert_string_equal(err.message, "sorry");
	assert_int_equal(child_status(child), 3);
}

static void writing_to_a_program_that_has_ended_is_an_error_and_no_signal(void **state)
{
	AUTO(child) *child = start_script("true");
	AUTO_FREE char *data = memory_zeroed(4, MiB);
	struct error err;

	(void)state;
	assert_false(child_write(child, data, 4 * MiB, &err));
	assert_string_equal(err.message, "sh ended early");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_script_can_open_its_streams_by_name),
		cmocka_unit_test(writing_to_a_program_that_has_ended_is_an_error_and_no_signal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
