/* Pull secrets and credential providers, as the kubelet reads them. Shell scripts stand in for the providers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../oci/auth_file.h"
#include "../../oci/kubelet_config.h"
#include "../../oci/kubelet_match.h"
#include "databake/io/file.h"
#include "databake/oci/kubelet_providers.h"

#define VERSION "credentialprovider.kubelet.k8s.io/v1"
#define CONFIG "apiVersion: kubelet.config.k8s.io/v1\nkind: CredentialProviderConfig\nproviders:\n"
#define PROVIDER(name, rest) "- {name: " name ", apiVersion: " VERSION ", defaultCacheDuration: 1h, " rest "}\n"
#define ANSWER(rest) "echo '{\"kind\": \"CredentialProviderResponse\", \"apiVersion\": \"" VERSION "\", " rest "}'"
#define LOGIN(key, password) "\"" key "\": {\"username\": \"u\", \"password\": \"" password "\"}"

static char dir[] = "/tmp/databake-test-XXXXXX";

static void shell(const char *command)
{
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

static void write_text(const char *path, const char *text)
{
	assert_true(file_replace(path, text, strlen(text), 0700, &(struct error){ 0 }));
}

static void write_provider(const char *name, const char *commands)
{
	AUTO_FREE char *script = string_format("#!/bin/sh\nread -r request\necho \"$request\" >>asked\n%s\n", commands);

	write_text(name, script);
}

static void assert_file(const char *path, const char *expected)
{
	SCOPED(buffer) text = { 0 };

	file_read(path, &text, MiB, &(struct error){ 0 });
	assert_string_equal(buffer_text(&text), expected);
}

static struct kubelet_providers *open_providers(const char *config, double timeout)
{
	struct error err;

	write_text("config", config);
	unlink("asked");

	struct kubelet_providers *providers =
		kubelet_providers_open(&(struct kubelet_provider_options){ "config", ".", .timeout = timeout }, &err);

	assert_non_null(providers);
	return providers;
}

/* The passwords that a store would try, in order, each followed by a space. */
static void assert_tried(const char *const *texts, size_t count, const char *name, const char *expected)
{
	AUTO(store_credentials) *list = store_credentials_open();
	SCOPED(reference) image = { 0 };
	SCOPED(buffer) tried = { 0 };
	struct error err;

	assert_true(reference_parse(&image, name, &err) && store_credentials_set_configs(list, texts, count, &err));
	for (size_t i = 0;; i++) {
		SCOPED(credentials) found = { 0 };

		if (store_credentials_find(list, &image, NULL, &(size_t){ i }, &found) <= i)
			break;
		buffer_format(&tried, "%s ", found.password);
	}
	assert_string_equal(buffer_text(&tried), expected);
}

/* Returns for how long the login is good. */
static double assert_provided(struct kubelet_providers *providers, const char *name, const char *expected)
{
	SCOPED(reference) image = { 0 };
	AUTO_FREE char *config = NULL;
	struct error err;
	double seconds = 0;

	assert_true(reference_parse(&image, name, &err));
	assert_true(kubelet_providers_get(providers, &image, &config, &seconds, &err));
	assert_tried((const char *[]){ config }, 1, name, expected);
	assert_tried((const char *[]){ config }, 1, "other.cr.test/x", "");
	return seconds;
}

static void assert_fails(struct kubelet_providers *providers, const char *words)
{
	struct error err;
	char *config;

	assert_false(kubelet_providers_get(providers,
					   &(struct reference){ .host = (char *)"a.test", .repository = (char *)"x" },
					   &config, NULL, &err));
	assert_non_null(strstr(err.message, words));
	assert_null(strstr(err.message, "secret"));
}

static void patterns_match_by_label_port_and_prefix(void **state)
{
	static const struct {
		const char *pattern, *image;
		bool matches;
	} cases[] = {
		{ "*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.eu-west-1.amazonaws.com/x", true },
		{ "*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.eu-west-1.amazonaws.com.evil.test/x", false },
		{ "*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.s3.eu-west-1.amazonaws.com/x", false },
		{ "*.azurecr.io", "azurecr.io/x", false },
		{ "*.azurecr.io", "evil.test/a.azurecr.io", false },
		{ "*.azurecr.io", "a.azurecr.io:8443/x", false },
		{ "app*.k8s.*", "apps.k8s.io/x", true },
		{ "gcr.io", "gcr.io/x", true },
		{ "gcr.io", "eu.gcr.io/x", false },
		{ "r.test:8080/path", "r.test:8080/path/x", true },
		{ "r.test:8080/path", "r.test:8080/paths", true },
		{ "r.test:8080/path/", "r.test:8080/paths", false },
		{ "r.test:8080/path", "r.test/path/x", false },
		{ "r.test/*", "r.test/x", false },
		{ "[::1]:5000", "[::1]:5000/x", true },
		{ "[::1]:5000", "[::2]:5000/x", false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(reference) image = { 0 };

		assert_true(reference_parse(&image, cases[i].image, &(struct error){ 0 }));
		if (kubelet_pattern_matches(cases[i].pattern, &image) != cases[i].matches)
			fail_msg("%s and %s", cases[i].pattern, cases[i].image);
	}
}

static void every_matching_entry_is_tried_text_by_text_and_the_closest_first(void **state)
{
	const char *texts[] = {
		"{\"auths\": {" LOGIN("*.cr.test", "star") "," LOGIN("https://a.cr.test/v2/",
								     "host") "," LOGIN("a.cr.test/team", "team") "}}",
		NULL,
		"{" LOGIN("a.cr.test", "dockercfg") "," LOGIN("http://*.cr.test/", "star") "," LOGIN(
			"https://index.docker.io/v1/", "hub") "}",
	};

	(void)state;
	assert_tried(texts, 3, "a.cr.test/team/x", "team host star dockercfg ");
	assert_tried(texts, 3, "b.cr.test/team/x", "star ");
	assert_tried(texts, 3, "ubuntu", "hub ");
	assert_tried(texts, 3, "cr.test/x", "");
}

static void a_provider_is_asked_only_about_its_images_and_gives_only_their_login(void **state)
{
	AUTO(kubelet_providers) *providers = open_providers(
		CONFIG PROVIDER("one", "matchImages: ['*.cr.test'], args: [a b, c], env: [{name: X, value: y}]"), 0);

	(void)state;
	write_provider("one", "echo \"$1,$2,$X\" >given\n" ANSWER("\"cacheKeyType\": \"Global\", \"auth\": {" LOGIN(
				      "*.cr.test/team", "node") "," LOGIN("evil.test", "more") "}"));
	assert_provided(providers, "evil.test/team/x", "");
	assert_file("asked", "");
	assert_true(assert_provided(providers, "a.cr.test/team/x:v1", "node ") > 3000);
	assert_provided(providers, "a.cr.test/else", "");
	assert_provided(providers, "evil.test/team/x", "");
	assert_file("given", "a b,c,y\n");
	assert_file("asked", "{\"kind\":\"CredentialProviderRequest\",\"apiVersion\":\"" VERSION
			     "\",\"image\":\"a.cr.test/team/x\"}\n");
}

static void an_answer_is_kept_by_its_key_and_for_its_duration(void **state)
{
	static const char *const cases[][3] = { { "Global", "1m0s", "1\n" },
						{ "Registry", "1m0s", "2\n" },
						{ "Image", "1m0s", "3\n" },
						{ "Global", "0s", "4\n" } };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(kubelet_providers) *providers =
			open_providers(CONFIG PROVIDER("one", "matchImages: ['*.test']"), 0);
		AUTO_FREE char *answer =
			string_format(ANSWER("\"cacheKeyType\": \"%s\", \"cacheDuration\": \"%s\", \"auth\": {" LOGIN(
					      "*.test", "p") "}"),
				      cases[i][0], cases[i][1]);

		write_provider("one", answer);
		assert_true(assert_provided(providers, "a.test/x", "p ") <= 60);
		assert_provided(providers, "a.test/x:other", "p ");
		assert_provided(providers, "a.test/y", "p ");
		assert_provided(providers, "b.test/x", "p ");
		shell("wc -l <asked >count");
		assert_file("count", cases[i][2]);
	}
}

static void a_directory_gives_its_providers_in_order_and_a_broken_one_hides_no_other(void **state)
{
	struct error err;

	(void)state;
	shell("mkdir -p configs/sub.yaml && echo junk >configs/README");
	write_text("configs/20.yml", CONFIG PROVIDER("two", "matchImages: [a.test]"));
	write_text(
		"configs/10.json",
		"{\n\t\"kind\": \"CredentialProviderConfig\",\n\t\"providers\": [{\"name\": \"one\", \"apiVersion\": "
		"\"" VERSION
		"\", \"args\": null, \"matchImages\": [\"a.test\"], \"defaultCacheDuration\": \"0s\"}]\n}");
	write_provider("one", ANSWER("\"cacheKeyType\": \"Image\", \"auth\": {" LOGIN("a.test", "first") "}"));
	write_provider("two", ANSWER("\"cacheKeyType\": \"Image\", \"auth\": {" LOGIN("a.test", "second") "}"));

	AUTO(kubelet_providers) *providers =
		kubelet_providers_open(&(struct kubelet_provider_options){ "configs", "." }, &err);

	assert_provided(providers, "a.test/x", "first ");
	write_provider("one", "exit 1");
	assert_provided(providers, "a.test/x", "second ");
}

static void a_provider_that_wants_the_pods_token_does_not_give_the_nodes_login(void **state)
{
	AUTO(kubelet_providers) *providers = open_providers(
		CONFIG PROVIDER("one", "matchImages: [a.test], tokenAttributes: {requireServiceAccount: false}"), 0);

	(void)state;
	write_provider("one", ANSWER("\"cacheKeyType\": \"Image\", \"auth\": {" LOGIN("a.test", "node") "}"));
	assert_provided(providers, "a.test/x", "");
}

static void a_failing_provider_is_named_and_its_output_is_not_quoted(void **state)
{
	AUTO(kubelet_providers) *providers = open_providers(CONFIG PROVIDER("one", "matchImages: [a.test]"), 0);
	AUTO(kubelet_providers) *hasty = open_providers(CONFIG PROVIDER("one", "matchImages: [a.test]"), 0.2);

	(void)state;
	write_provider("one", "echo secret; echo no role >&2; exit 1");
	assert_fails(providers, "the credential provider one: no role");
	write_provider("one", "echo secret");
	assert_fails(providers, "not a CredentialProviderResponse");
	write_provider("one", ANSWER("\"auth\": {" LOGIN("a.test", "secret") "}"));
	assert_fails(providers, "cacheKeyType");
	write_provider("one", "exec yes secret");
	assert_fails(providers, "wrote more than");
	write_provider("one", "while :; do echo secret; sleep 0.05; done");
	assert_fails(hasty, "no answer for 0.2 seconds");
	unlink("one");
	assert_fails(providers, "No such file");
}

static void a_bad_config_is_refused_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "kind: KubeletConfiguration", "c:1: its kind" },
		{ "", "c:1: its kind" },
		{ CONFIG "  a: b", "c:4: providers takes a list" },
		{ CONFIG PROVIDER("../sh", "matchImages: [a]"), "c:4: a provider needs the name" },
		{ CONFIG PROVIDER("a", "matchImages: []"), "c:4: a needs matchImages" },
		{ CONFIG PROVIDER("a", "matchImages: [a], env: [a]"), "c:4: each of env" },
		{ CONFIG "- {name: a, apiVersion: " VERSION ", defaultCacheDuration: 12}", "c:4: a needs a default" },
	};
	double seconds;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(kubelet_config) config = { 0 };
		SCOPED(buffer) text = { 0 };
		struct error err;

		buffer_add_string(&text, cases[i][0]);
		assert_false(kubelet_config_parse(&config, "c", &text, &err));
		assert_memory_equal(err.message, cases[i][1], strlen(cases[i][1]));
	}
	assert_true(kubelet_parse_duration("1h2m3.5s500ms", &seconds) && seconds == 3724);
	assert_false(kubelet_parse_duration("-1s", &seconds) || kubelet_parse_duration("1e3s", &seconds));
}

/* Anyone but root is refused, and the program must then not run in our own root. */
static void a_provider_runs_in_the_hosts_root_and_we_stay_in_ours(void **state)
{
	struct error err;

	(void)state;
	shell("for file in /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*'); do install -D $file host$file; done &&"
	      "mkdir host/etc && ln -s /etc/real host/etc/link");
	write_text("host/etc/real", CONFIG PROVIDER("one", "matchImages: [a.test]"));
	write_provider("host/bin/one", ANSWER("\"cacheKeyType\": \"Image\", \"auth\": {" LOGIN("a.test", "p") "}"));

	AUTO(kubelet_providers) *providers =
		kubelet_providers_open(&(struct kubelet_provider_options){ "/etc/link", "/bin", "host" }, &err);

	if (geteuid() != 0) {
		assert_null(providers);
		return;
	}
	assert_provided(providers, "a.test/x", "p ");
	assert_int_equal(access("host/asked", F_OK), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_match_by_label_port_and_prefix),
		cmocka_unit_test(every_matching_entry_is_tried_text_by_text_and_the_closest_first),
		cmocka_unit_test(a_provider_is_asked_only_about_its_images_and_gives_only_their_login),
		cmocka_unit_test(an_answer_is_kept_by_its_key_and_for_its_duration),
		cmocka_unit_test(a_directory_gives_its_providers_in_order_and_a_broken_one_hides_no_other),
		cmocka_unit_test(a_provider_that_wants_the_pods_token_does_not_give_the_nodes_login),
		cmocka_unit_test(a_failing_provider_is_named_and_its_output_is_not_quoted),
		cmocka_unit_test(a_bad_config_is_refused_with_its_line),
		cmocka_unit_test(a_provider_runs_in_the_hosts_root_and_we_stay_in_ours),
	};

	if (!mkdtemp(dir) || chdir(dir) != 0)
		return 1;

	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	AUTO_FREE char *clear = string_format("rm -r %s", dir);

	return system(clear) || failed; /* NOLINT(cert-env33-c) */
}
