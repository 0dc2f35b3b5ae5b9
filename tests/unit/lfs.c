#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

#include "../../src/source/git/lfs_server.h"
#include "databake/base/cancel.h"

#define VERSION "version https://git-lfs.github.com/spec/v1"
/* Of "abc", from FIPS 180. */
#define OID "oid sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static bool parse(struct lfs_pointer *pointer, const char *text)
{
	return lfs_pointer_parse(pointer, text, strlen(text));
}

static void pointers_are_known_with_any_line_ending(void **state)
{
	static const char *const pointers[] = {
		VERSION "\n" OID "\nsize 3\n",
		VERSION "\r\n" OID "\r\nsize 3\r\n\r\n",
		VERSION "\n" OID "\nsize 3",
		VERSION "\n" OID "\nsize 3\nx-future key\n",
		"version https://hawser.github.com/spec/v1\n" OID "\nsize 3\n",
	};
	struct digest expected = digest_of("abc", 3);
	struct lfs_pointer pointer;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(pointers); i++) {
		assert_true(parse(&pointer, pointers[i]));
		assert_true(digest_equal(&pointer.oid, &expected));
		assert_int_equal(pointer.size, 3);
		assert_false(pointer.extended);
	}
	assert_true(parse(&pointer, VERSION "\next-0-crypt sha256:00\n" OID "\nsize 3\n"));
	assert_true(pointer.extended);
}

static void text_that_only_resembles_a_pointer_is_data(void **state)
{
	static const char *const others[] = {
		"",
		"version 1.0\n" OID "\nsize 3\n",
		VERSION "\n" OID "\n",
		VERSION "\nsize 3\n",
		VERSION "\n" OID "\nsize -3\n",
		VERSION "\n" OID "0\nsize 3\n",
		VERSION "\n" OID "\nsize 3\nsize 4\n",
		VERSION "\n" OID "\nsize 18446744073709551615\n",
		VERSION "\n" OID "\nsize 3\nThat is what a pointer looks like.\n",
	};
	AUTO_FREE char *too_long = string_format("%-*s", LFS_POINTER_LIMIT, VERSION "\n" OID "\nsize 3\n");
	struct lfs_pointer pointer;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(others); i++)
		assert_false(parse(&pointer, others[i]));
	assert_false(parse(&pointer, too_long));
	assert_true(lfs_pointer_parse(&pointer, too_long, LFS_POINTER_LIMIT - 1));
}

static void assert_lifetime(json_t *action, double minimum, double maximum)
{
	SCOPED(lfs_link) link = { 0 };

	json_object_set_new(action, "href", json_string("https://store.example/x"));
	assert_true(lfs_link_parse(&link, action));
	json_decref(action);
	assert_true(lfs_link_is_fresh(&link));
	assert_true(link.expiry - clock_seconds() > minimum && link.expiry - clock_seconds() < maximum);
	link.expiry = clock_seconds() - 1;
	assert_false(lfs_link_is_fresh(&link));
}

static void links_are_given_up_before_they_expire(void **state)
{
	time_t eastern = time(NULL) + 600 + 8 * 3600;
	struct tm parts;
	char text[64];

	(void)state;
	assert_true(strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S.25+08:00", gmtime_r(&eastern, &parts)));
	assert_lifetime(json_pack("{si}", "expires_in", 600), 500, 599);
	assert_lifetime(json_pack("{ss}", "expires_at", text), 500, 599);
	assert_lifetime(json_pack("{si ss}", "expires_in", 100, "expires_at", text), 50, 99);
}

static void a_server_cannot_link_to_a_local_file(void **state)
{
	json_auto_t *action = json_pack("{ss}", "href", "file:///data/x");
	SCOPED(lfs_link) link = { 0 };

	(void)state;
	assert_false(lfs_link_parse(&link, action));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pointers_are_known_with_any_line_ending),
		cmocka_unit_test(text_that_only_resembles_a_pointer_is_data),
		cmocka_unit_test(links_are_given_up_before_they_expire),
		cmocka_unit_test(a_server_cannot_link_to_a_local_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
