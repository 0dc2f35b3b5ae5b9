#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../../oci/auth_file.h"
#include "../../oci/challenge.h"

static json_t *parse(const char *text)
{
	return auth_file_parse(text, &(struct error){ 0 });
}

static void assert_password(const char *entries, const char *host, const char *repository, const char *expected)
{
	AUTO_FREE char *text = string_format("{\"auths\": {%s}}", entries);
	AUTO_JSON json_t *file = parse(text);
	SCOPED(credentials) credentials = { 0 };
	struct error err;

	assert_non_null(file);
	assert_true(auth_file_find(file, host, repository, &credentials, &err));
	assert_string_equal(credentials.password ? credentials.password : "(none)", expected);
}

static void docker_hub_is_found_under_every_spelling(void **state)
{
	static const char *const keys[] = {
		"https://index.docker.io/v1/",
		"https://index.docker.io/v1",
		"https://index.docker.io/v2/",
		"index.docker.io",
		"index.docker.io/v1/",
		"docker.io",
		"https://docker.io",
		"registry-1.docker.io",
		"https://registry-1.docker.io/v2/",
		"registry.hub.docker.com",
		"Docker.IO",
		"docker.io/library",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		AUTO_FREE char *entry = string_format("\"%s\": {\"auth\": \"bWU6cHc=\"}", keys[i]);

		assert_password(entry, "docker.io", "library/x", "pw");
		assert_password(entry, "ghcr.io", "library/x", "(none)");
	}
}

static void the_keys_of_a_pull_secret_match_as_for_the_kubelet(void **state)
{
	const char *entries = "\"*.cr.example\": {\"password\": \"any\"}, \"b.cr.example\": {\"password\": \"b\"},"
			      "\"https://*.cr.example/team\": {\"password\": \"team\"},"
			      "\"https://h/one\": {\"password\": \"one\"}, \"https://h/two\": {\"password\": \"two\"}";
	AUTO_JSON json_t *file = parse("{\"auths\": {\"*.cr.example\": {\"password\": \"any\"}}}");

	(void)state;
	assert_password(entries, "a.cr.example", "x", "any");
	assert_password(entries, "a.cr.example", "team/x", "team");
	assert_password(entries, "b.cr.example", "team/x", "b");
	assert_password(entries, "a.b.cr.example", "x", "(none)");
	assert_password(entries, "cr.example", "x", "(none)");
	assert_password(entries, "a.cr.example.org", "x", "(none)");
	assert_password(entries, "a.cr.example:5000", "x", "(none)");
	assert_password(entries, "h", "one/x", "one");
	assert_password(entries, "h", "two/x", "two");
	assert_false(auth_file_remove(file, "a.cr.example"));
}

static void the_closest_key_wins_and_no_other_host_matches(void **state)
{
	const char *entries = "\"h/a/b\": {\"password\": \"deep\"}, \"https://h\": {\"password\": \"address\"},"
			      "\"h\": {\"password\": \"host\"}, \"h/a\": {\"password\": \"team\"}, \"h/a/c\": {},"
			      "\"g:443\": {\"password\": \"tls\"}";

	(void)state;
	assert_password(entries, "h", "a/b", "deep");
	assert_password(entries, "h", "a/bc", "team");
	assert_password(entries, "h", "a/c", "team");
	assert_password(entries, "h", "z", "host");
	assert_password(entries, "h", NULL, "host");
	assert_password(entries, "g", "z", "tls");
	assert_password(entries, "h:5000", "a/b", "(none)");
	assert_password(entries, "h.example", "a/b", "(none)");
}

static void entries_read_as_people_make_them(void **state)
{
	(void)state;
	assert_password("\"h\": {\"auth\": \"bWU6YTpi\"}", "h", "x", "a:b");
	assert_password("\"h\": {\"auth\": \"bWU6cHcK\"}", "h", "x", "pw");
	assert_password("\"h\": {\"auth\": \"bWU6\\ncHc=\"}", "h", "x", "pw");
	/* With the byte order mark of UTF-8, and of UTF-16. */
	assert_password("\"h\": {\"auth\": \"77u/bWU6cHc=\"}", "h", "x", "pw");
	assert_password("\"h\": {\"auth\": \"//5tAGUAOgBwAHcADQAKAA==\"}", "h", "x", "pw");
	assert_password("\"h\": {\"Username\": \"me\", \"Password\": \"pw\", \"auth\": \"\"}", "h", "x", "pw");
}

static void an_auth_that_docker_would_not_read_is_an_error(void **state)
{
	static const char *const cases[][2] = {
		{ "bWU6cHc", "not standard base64" },
		{ "bWU6Pz8_", "not standard base64" },
		{ "bWU6fn5-", "not standard base64" },
		{ "bQBlADoAcAB3AA==", "USER:PASSWORD in UTF-8" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO_JSON json_t *file = json_pack("{s:{s:s}}", "h", "auth", cases[i][0]);
		SCOPED(credentials) credentials = { 0 };
		struct error err;

		assert_false(auth_file_find(file, "h", "x", &credentials, &err));
		assert_non_null(strstr(err.message, cases[i][1]));
	}
}

static void an_empty_helper_name_keeps_a_host_out_of_the_store(void **state)
{
	AUTO_JSON json_t *file = parse("{\"credsStore\": \"all\", \"credHelpers\": {\"a\": \"own\", \"b\": \"\"}}");

	(void)state;
	assert_string_equal(auth_file_helper(file, "a"), "own");
	assert_null(auth_file_helper(file, "b"));
	assert_string_equal(auth_file_helper(file, "c"), "all");
}

static void bearer_is_picked_from_among_challenges(void **state)
{
	SCOPED(challenge) challenge = { 0 };

	(void)state;
	challenge_parse(&challenge, "Negotiate abc==, Basic realm=\"a, Bearer b\", bearer Realm = \"https://t/\\\"x\","
				    "service=reg,scope=\"repository:a:pull,push\", NTLM");
	assert_int_equal(challenge.scheme, CHALLENGE_BEARER);
	assert_string_equal(challenge.realm, "https://t/\"x");
	assert_string_equal(challenge.service, "reg");
	assert_string_equal(challenge.scope, "repository:a:pull,push");
	challenge_release(&challenge);
	challenge_parse(&challenge, "Bearer, BASIC");
	assert_int_equal(challenge.scheme, CHALLENGE_BASIC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(docker_hub_is_found_under_every_spelling),
		cmocka_unit_test(the_keys_of_a_pull_secret_match_as_for_the_kubelet),
		cmocka_unit_test(the_closest_key_wins_and_no_other_host_matches),
		cmocka_unit_test(entries_read_as_people_make_them),
		cmocka_unit_test(an_auth_that_docker_would_not_read_is_an_error),
		cmocka_unit_test(an_empty_helper_name_keeps_a_host_out_of_the_store),
		cmocka_unit_test(bearer_is_picked_from_among_challenges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
