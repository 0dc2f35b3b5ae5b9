#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/source/git/url.h"
#include "../../src/source/kinds.h"

static void assert_text(const char *actual, const char *expected)
{
	assert_string_equal(actual ? actual : "(none)", expected ? expected : "(none)");
}

static void every_spelling_is_taken_apart(void **state)
{
	static const struct {
		const char *from, *url, *ref, *path, *page;
	} cases[] = {
		{ "git+https://example.com/a/b", "https://example.com/a/b" },
		{ "git+http://h:8/b.git#ref=v1&path=/d//e/", "http://h:8/b.git", "v1", "d/e" },
		{ "git+ssh://git@h:22/a#path=x%20%26y&ref=a/b", "ssh://git@h:22/a", "a/b", "x &y" },
		{ "git+file:///srv/set#ref=main", "file:///srv/set", "main" },
		{ "git@h:a/b", "git@h:a/b" },
		{ "me@h:b.git#ref=v1", "me@h:b.git", "v1" },
		{ "ssh://h/a", "ssh://h/a" },
		{ "https://example.com/a.git/", "https://example.com/a.git" },
		{ "https://www.GitHub.com/a/b/?tab=readme#usage", "https://www.GitHub.com/a/b" },
		{ "https://token@github.com/a/b#ref=v1", "https://token@github.com/a/b", "v1" },
		{ "https://github.com/a/b/tree/x/y/a%20b", "https://github.com/a/b", NULL, NULL, "x/y/a b" },
		{ "https://gitee.com/a/b/blob/main/x.zip", "https://gitee.com/a/b", NULL, NULL, "main/x.zip" },
		{ "https://gitlab.com/a/b/c", "https://gitlab.com/a/b/c" },
		{ "https://code.example/a/b/c/-/tree/v1?ref_type=tags", "https://code.example/a/b/c", NULL, NULL,
		  "v1" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(git_url) address = { 0 };
		struct error err;

		assert_true(git_is_url(cases[i].from));
		assert_true(git_url_parse(&address, cases[i].from, &err));
		assert_text(address.url, cases[i].url);
		assert_text(address.ref, cases[i].ref);
		assert_text(address.path, cases[i].path);
		assert_text(address.page, cases[i].page);
	}
}

static void downloads_and_paths_are_left_to_other_sources(void **state)
{
	static const char *const others[] = {
		"https://github.com/a/b/releases/download/v1/data.tar",
		"https://github.com/a/b/archive/refs/heads/main.zip",
		"https://github.com/a/b/raw/main/data.zip",
		"https://github.com/a/b/blob/main/data.zip?raw=true",
		"https://raw.githubusercontent.com/a/b",
		"https://github.com.example.com/a/b",
		"https://github.com@example.com/a/b",
		"https://gitlab.com/a/b/-/raw/main/data.zip",
		"https://gitlab.com/api/v4/projects/1/packages/generic/x/1/data.zip",
		"https://example.com/get?name=x.git",
		"s3://bucket/x.git",
		"data.git",
		"./git@h:a",
		"git+data",
		"",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (git_is_url(others[i]))
			fail_msg("taken for Git: %s", others[i]);
}

static void bad_addresses_are_usage_errors(void **state)
{
	static const char *const bad[] = {
		"git+https://h/a#v1",
		"git+https://h/a#ref=",
		"git+https://h/a#ref=a&ref=b",
		"git+https://h/a#path=../x",
		"git+https://h/a#path=100%",
		"git+https://h/a?ref=v1",
		"git+ftp://h/a",
		"git://h/a.git",
		"git+ssh://-oProxyCommand=x/a",
		"git+ssh://$(x)@h/a",
		"git+ssh://git@h:a/b",
		"git@h:-x",
		"git@h:",
		"https://github.com/a/b/tree/main#ref=v1",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		SCOPED(git_url) address = { 0 };
		struct error err = { 0 };

		if (git_url_parse(&address, bad[i], &err))
			fail_msg("accepted: %s", bad[i]);
		assert_int_equal(err.kind, ERROR_USAGE);
	}
}

static void a_secret_in_the_wrong_place_is_refused_and_not_shown(void **state)
{
	static const char *const urls[] = {
		"me:hush@h:a.git",
		"me@corp:hush@h:a.git",
		"https:/me:hush@h/a.git",
		"ssh://me:hush@h/a",
		"ssh://me:12/hush@h/a",
		"ssh://me@corp:hush@h/a",
		"ssh://git@h/a?token=hush",
		"git@h:a.git?token=hush",
		"file://me:hush@h/a",
		"file:///a?token=hush",
		"git://me:hush@h/a.git",
		"helper::https://me:hush@h/a",
		"https://me:hu/hush@h/a.git",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(urls); i++) {
		SCOPED(git_location) location = { 0 };
		AUTO_FREE char *shown = git_url_redact(urls[i]);
		struct error err = { 0 };

		if (git_location_parse(&location, urls[i], &err) || strstr(err.message, "hush") ||
		    strstr(shown, "hush"))
			fail_msg("%s: shown as %s: %s", urls[i], shown, err.message);
	}
}

static void the_recorded_address_has_no_secret(void **state)
{
	static const char *const cases[][2] = {
		{ "https://me:secret@h/a.git#path=a b&ref=v1", "git+https://h/a.git#ref=v1&path=a%20b" },
		{ "https://secret@github.com/a/b/tree/main/x", "git+https://github.com/a/b/tree/main/x" },
		{ "git+ssh://git@h:22/a", "git+ssh://git@h:22/a" },
		{ "git@h:a.git", "git@h:a.git" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(git_url) address = { 0 };
		struct error err;

		assert_true(git_url_parse(&address, cases[i][0], &err));
		AUTO_FREE char *text = git_url_format(&address);

		assert_text(text, cases[i][1]);
	}
}

static void submodule_addresses_resolve_as_in_git_but_stay_remote(void **state)
{
	static const char *const cases[][3] = {
		{ "https://h/a/b.git", "../c.git", "https://h/a/c.git" },
		{ "https://h/a/b/", "../../x/c", "https://h/x/c" },
		{ "https://h/a/b", "./c", "https://h/a/b/c" },
		{ "git@h:a/b.git", "../c.git", "git@h:a/c.git" },
		{ "git@h:a/b.git", "../../x/c.git", "git@h:x/c.git" },
		{ "https://h/a", "git@other:c", "git@other:c" },
		{ "file:///srv/a", "../c", "file:///srv/c" },
		{ "/srv/a", "/srv/c", "/srv/c" },
		{ "https://h/a", "../../other/c", NULL },
		{ "https://h/a", "/srv/c", NULL },
		{ "https://h/a", "c", NULL },
		{ "https://h/a", "FILE:///srv/c", NULL },
		{ "https://h/a", "https://h/%2e%2e/c", NULL },
		{ "https://h/a", "./x/../../../c", NULL },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct error err;
		AUTO_FREE char *url = git_url_of_submodule(cases[i][0], cases[i][1], &err);

		assert_text(url, cases[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_is_taken_apart),
		cmocka_unit_test(downloads_and_paths_are_left_to_other_sources),
		cmocka_unit_test(bad_addresses_are_usage_errors),
		cmocka_unit_test(a_secret_in_the_wrong_place_is_refused_and_not_shown),
		cmocka_unit_test(the_recorded_address_has_no_secret),
		cmocka_unit_test(submodule_addresses_resolve_as_in_git_but_stay_remote),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
