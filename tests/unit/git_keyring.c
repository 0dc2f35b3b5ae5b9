/* The keyring only adds headers to requests. None is sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "../../src/source/git/keyring.h"

/* What base64(1) makes of "oauth2:hush" and "gitlab-ci-token:hush". */
#define TOKEN_LOGIN "Authorization: Basic b2F1dGgyOmh1c2g="
#define JOB_LOGIN "Authorization: Basic Z2l0bGFiLWNpLXRva2VuOmh1c2g="

static const struct {
	const char *variable, *url, *login;
} tokens[] = {
	{ "GH_TOKEN", "https://github.com/a/b.git", TOKEN_LOGIN },
	{ "GITHUB_TOKEN", "https://GitHub.com:443/a/b.git", TOKEN_LOGIN },
	{ "GITLAB_TOKEN", "https://gitlab.com/a/b.git", TOKEN_LOGIN },
	{ "GITEE_TOKEN", "https://gitee.com/a/b.git", TOKEN_LOGIN },
	{ "HF_TOKEN", "https://huggingface.co/datasets/a/b", TOKEN_LOGIN },
	{ "CI_JOB_TOKEN", "https://git.example.org/a/b.git", JOB_LOGIN },
};

static void assert_login_after_refusal(const char *variable, const char *url, bool anonymous, const char *login)
{
	const struct strings headers = { 0 };
	AUTO_FREE char *token = string_format("%s=hush\n", variable);
	AUTO(environment) *environment =
		environment_open((const char *[]){ token, "CI_SERVER_URL=https://git.example.org", NULL });
	struct keyring *keyring = keyring_open(&headers, anonymous, environment);
	SCOPED(http_request) request = { .url = string_copy(url) };

	keyring_sign(keyring, &request);
	assert_int_equal(request.headers.count, 0);
	assert_int_equal(keyring_search(keyring, url), login != NULL);
	keyring_sign(keyring, &request);
	assert_int_equal(request.headers.count, login != NULL);
	if (login)
		assert_string_equal(request.headers.items[0], login);
	keyring_close(keyring);
}

static void each_token_variable_answers_a_refusal_by_its_own_host(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(tokens); i++) {
		assert_login_after_refusal(tokens[i].variable, tokens[i].url, false, tokens[i].login);
		assert_login_after_refusal(tokens[i].variable, tokens[i].url, true, NULL);
	}
}

static void a_token_goes_to_no_other_origin(void **state)
{
	static const char *const others[] = { "http://github.com/a/b.git",
					      "https://github.com:8443/a/b.git",
					      "https://github.com.example.org/a/b.git",
					      "https://github.com@example.org/a/b.git",
					      "https://gitlab.com/a/b.git",
					      "https://git.example.org/a/b.git" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(others); i++)
		assert_login_after_refusal("GH_TOKEN", others[i], false, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_token_variable_answers_a_refusal_by_its_own_host),
		cmocka_unit_test(a_token_goes_to_no_other_origin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
