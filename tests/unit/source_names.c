/* The addresses and names of the HTTP and hub sources. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

#include "../../src/source/common/names.h"
#include "../../src/source/http/identity.h"
#include "../../src/source/hub/url.h"
#include "../../src/source/kinds.h"

static void add_random_pattern(struct buffer *pattern, unsigned *seed)
{
	static const char *const pieces[] = { "{0..3}", "{08..11}", "{5..2}", "{9..010}", "{7..7}", "{a,b}",
					      "{,.gz}", "{x}",      "{1..}",  "/part-",   "{}",     "." };

	buffer_add_char(pattern, 'x');
	for (int i = rand_r(seed) % 4; i >= 0; i--)
		buffer_add_string(pattern, pieces[(size_t)rand_r(seed) % COUNT_OF(pieces)]);
}

static void braces_expand_as_in_bash(void **state)
{
	SCOPED(buffer) command = { 0 };
	SCOPED(strings) ours = { 0 };
	struct error err;
	unsigned seed = 1;
	char line[256];

	(void)state;
	buffer_add_string(&command, "bash -c 'printf \"%s\\n\"");
	for (int i = 0; i < 200; i++) {
		SCOPED(buffer) pattern = { 0 };

		add_random_pattern(&pattern, &seed);
		assert_true(braces_expand(pattern.data, &ours, &err));
		buffer_format(&command, " %s", pattern.data);
	}
	buffer_add_char(&command, '\'');
	FILE *bash = popen(command.data, "r");

	for (size_t i = 0; i < ours.count; i++) {
		assert_non_null(fgets(line, sizeof(line), bash));
		line[strcspn(line, "\n")] = '\0';
		assert_string_equal(ours.items[i], line);
	}
	assert_null(fgets(line, sizeof(line), bash));
	assert_int_equal(pclose(bash), 0);
}

static void assert_name(char *name, const char *expected)
{
	assert_string_equal(name ? name : "(none)", expected);
	free(name);
}

static void assert_too_much(const char *piece, int times, const char *complaint)
{
	SCOPED(buffer) pattern = { 0 };
	SCOPED(strings) expanded = { 0 };
	struct error err;

	while (times--)
		buffer_add_string(&pattern, piece);
	assert_false(braces_expand(pattern.data, &expanded, &err));
	assert_non_null(strstr(err.message, complaint));
	assert_int_equal(expanded.count, 0);
}

static void patterns_past_a_limit_are_refused_unexpanded(void **state)
{
	(void)state;
	assert_too_much("x", 16385, "16384 bytes");
	assert_too_much("{1..1}", 17, "16 pairs");
	assert_too_much("{0..100}", 3, "1,000,000 URLs");
}

static void a_server_chooses_the_name_but_never_the_dir(void **state)
{
	(void)state;
	assert_name(name_of_disposition("attachment; FILENAME = a b.zip ; size=3"), "a b.zip");
	assert_name(name_of_disposition("inline; x=\"; filename=no\"; filename=\"a\\\"; b\""), "a\"; b");
	assert_name(name_of_disposition("attachment; filename*=iso-8859-1'fr'caf%E9; filename=cafe"), "caf\xc3\xa9");
	assert_name(name_of_disposition("attachment; filename*=UTF-8''%00; filename=plain"), "plain");
	assert_name(name_of_disposition("attachment; filename=\"C:\\data\\a.csv\""), "a.csv");
	assert_name(name_of_disposition("attachment; filename=/etc/.."), "(none)");
	assert_name(name_of_url("http://host/a/..%2Fb%20c+d?x=/y", 1), "b c+d");
	assert_name(name_of_url("http://host/a/../b/100%", 9), "a/b/100%");
	assert_name(name_of_url("http://host/folder/", 1), "(none)");
	assert_name(name_of_url("http://host?a/b", 1), "(none)");
}

static void hub_addresses_split_into_repository_revision_and_path(void **state)
{
	static const char *const cases[][2] = {
		{ "hf://datasets/squad", "datasets squad main " },
		{ "hf://acme/net@v1/a/b/", "models acme/net v1 a/b" },
		{ "hf://datasets/a/b@refs/pr/12/x@y", "datasets a/b refs/pr/12 x@y" },
		{ "https://hub.test/datasets/a/b/", "datasets a/b main " },
		{ "https://hub.test/datasets/squad/tree/main/plain", "datasets squad main plain" },
		{ "https://hub.test/datasets/a/raw/blob/v2/x%20y?download=true", "datasets a/raw v2 x y" },
		{ "https://hub.test/datasets/a/b/tree/refs%2Fconvert%2Fparquet", "datasets a/b refs/convert/parquet " },
		{ "hf://datasets", "(none)" },
		{ "hf://datasets/a/..", "(none)" },
		{ "hf://datasets/a/b@", "(none)" },
		{ "hf://datasets/a/b/../c", "(none)" },
		{ "hf://buckets/a/b", "(none)" },
	};
	struct error err;
	AUTO(environment) *environment = environment_open((const char *[]){ "HF_ENDPOINT=https://hub.test/", NULL });

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(hub_url) at = { 0 };
		bool parsed = hub_url_parse(&at, cases[i][0], environment, &err);

		assert_name(parsed ? string_format("%s %s %s %s", at.type, at.id, at.revision, at.path) : NULL,
			    cases[i][1]);
	}
	assert_true(hub_is_url("https://hub.test/datasets/a/b", environment));
	assert_false(hub_is_url("https://hub.test.example.org/datasets/a/b", environment));
	assert_false(hub_is_url("https://hub.test/api/datasets/a/b/parquet/x/0.parquet", environment));
}

static bool is_same_file(const char *query, const char *other_query)
{
	AUTO_FREE char *url = string_format("http://h/a?%s", query),
		       *other = string_format("http://h/a?%s", other_query);
	AUTO_FREE char *identity = identity_of_url(url), *other_identity = identity_of_url(other);

	return strcmp(identity, other_identity) == 0;
}

static void only_known_signatures_are_left_out_of_a_url(void **state)
{
	(void)state;
	assert_true(is_same_file("x-goog-date=1&x-goog-signature=1", "x-goog-date=2&x-goog-signature=2"));
	assert_true(is_same_file("sig=0123456789abcdef01234", "sig=abcdefGHIJKLmnop%2Bqrs%3D"));
	assert_true(is_same_file("q-ak=1&q-sign-time=1;2&q-signature=1", "q-ak=1&q-sign-time=3;4&q-signature=2"));
	assert_false(is_same_file("x-data-date=1", "x-data-date=2"));
	assert_false(is_same_file("sig=ecg", "sig=eeg"));
	assert_false(is_same_file("sig=0123456789abcdef01234;file=1", "sig=0123456789abcdef01234;file=2"));
	assert_false(is_same_file("expires=1999999999;id=1", "expires=1999999999;id=2"));
	assert_false(
		is_same_file("signature=0123456789abcdef01234&policy=1", "signature=0123456789abcdef01234&policy=2"));
}

static void a_release_date_or_an_author_is_no_token(void **state)
{
	AUTO_FREE char *expiring = string_format("http://h/%lld/a", (long long)time(NULL) + 600);

	(void)state;
	assert_false(identity_is_temporary("http://h/20240101120000/a", "http://h/a"));
	assert_false(identity_is_temporary("http://h/20240101T120000Z/a", "http://h/a"));
	assert_false(identity_is_temporary("http://h/1700000000/a?author=x&design=y", "http://h/a"));
	assert_true(identity_is_temporary("http://h/a?auth_key=x", "http://h/a"));
	assert_true(identity_is_temporary("http://h/a?accessToken=x", "http://h/a"));
	assert_true(identity_is_temporary(expiring, "http://h/a"));
}

static void a_mistyped_query_is_no_part_of_a_name(void **state)
{
	(void)state;
	assert_name(name_of_url("http://h/d/a.csv&token=hush/hush.x", 2), "d/a.csv");
	assert_name(name_of_url("http://h/a.csv%3Ft%3Dhush", 1), "a.csv");
	assert_name(name_of_url("http://h/x=1&y=2.png", 1), "x=1&y=2.png");
	assert_name(name_of_url("http://h/Q&A%3F", 1), "Q&A?");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_known_signatures_are_left_out_of_a_url),
		cmocka_unit_test(a_release_date_or_an_author_is_no_token),
		cmocka_unit_test(a_mistyped_query_is_no_part_of_a_name),
		cmocka_unit_test(braces_expand_as_in_bash),
		cmocka_unit_test(patterns_past_a_limit_are_refused_unexpanded),
		cmocka_unit_test(a_server_chooses_the_name_but_never_the_dir),
		cmocka_unit_test(hub_addresses_split_into_repository_revision_and_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
