#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "databake/oci/reference.h"

#define HEX "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static void names_are_normalised_as_docker_does(void **state)
{
	static const char *const cases[][2] = {
		{ "coco", "docker.io/library/coco" },
		{ "acme/coco:2017", "docker.io/acme/coco:2017" },
		{ "index.docker.io/coco", "docker.io/library/coco" },
		{ "registry-1.docker.io/a/b", "docker.io/a/b" },
		{ "localhost/coco", "localhost/coco" },
		{ "localhost:5000", "docker.io/library/localhost:5000" },
		{ "Registry/a", "registry/a" },
		{ "GHCR.io/a__b/c--d.e:V_1.x-y", "ghcr.io/a__b/c--d.e:V_1.x-y" },
		{ "[::1]:5000/a:v1", "[::1]:5000/a:v1" },
		{ "h.example:1/a:v1@sha256:" HEX, "h.example:1/a:v1@sha256:" HEX },
		{ "oci:out", "oci:out" },
		{ "oci:/a b/c:d/e@f:v1", "oci:/a b/c:d/e@f:v1" },
		{ "oci:out@sha256:" HEX, "oci:out@sha256:" HEX },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(reference) reference = { 0 };
		AUTO_FREE char *text = NULL;
		struct error err;

		assert_true(reference_parse(&reference, cases[i][0], &err));
		text = reference_format(&reference, reference.tag, reference.pinned ? &reference.digest : NULL);
		assert_string_equal(text, cases[i][1]);
	}
}

static void bad_names_say_what_is_wrong(void **state)
{
	static const char *const cases[][2] = {
		{ "", "repository" },
		{ "h.example/", "repository" },
		{ "h.example/Coco", "repository" },
		{ "h.example/a//b", "repository" },
		{ "h.example/a/../b", "repository" },
		{ "h.example/a___b", "repository" },
		{ "h.example/a?x=1", "query" },
		{ "h.example/a:", "tag" },
		{ "h.example/a:1+2", "tag" },
		{ "h.example/a:-x", "tag" },
		{ "h.example/a:x" HEX HEX, "tag" },
		{ "h.example/a@sha256:12", "digest" },
		{ "h.example:99999/a", "HOST:PORT" },
		{ "h.example\r\n/a", "HOST:PORT" },
		{ "https://h.example/a", "scheme" },
		{ "me:hunter2@h.example/a", "credentials" },
		{ "me:hunter2@h.example", "credentials" },
		{ "me:hunter2?x@h.example/a", "credentials" },
		{ "me:hunter2@h.example/a@sha256:" HEX, "credentials" },
		{ "h.example/a:v1?token=hunter2", "query" },
		{ "h.example/a?user=me@hunter2", "credentials" },
		{ "https://h.example/a#hunter2", "query" },
		{ "h.example/" HEX HEX HEX HEX, "longer" },
		{ "oci:", "oci:DIR" },
		{ "oci::v1", "oci:DIR" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct reference reference;
		struct error err;

		assert_false(reference_parse(&reference, cases[i][0], &err));
		assert_int_equal(err.kind, ERROR_USAGE);
		if (!strstr(err.message, cases[i][1]) || strstr(err.message, "hunter2"))
			fail_msg("%s", err.message);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_normalised_as_docker_does),
		cmocka_unit_test(bad_names_say_what_is_wrong),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
