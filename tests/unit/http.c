#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/net/net.h"

static void assert_text(char *owned, const char *expected)
{
	AUTO_FREE char *text = owned;

	assert_string_equal(text ? text : "(none)", expected ? expected : "(none)");
}

static void messages_show_no_password_or_query(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "https://me:pw@h.example/a@b?sig=1#x", "https://h.example/a@b" },
		{ "https://me:p@w@h:8/a", "https://h:8/a" },
		{ "https://me:p;w@h/a;session=1/b", "https://h/a" },
		{ "https://h/a&token=1", "https://h/a" },
		{ "https://h/a%3Ftoken=1", "https://h/a" },
		{ "https://token@h", "https://h" },
		{ "https://h.example/a?mail=me@h&token=1", "https://h.example/a" },
		{ "https://me:p/w@h/a", "https://...@h/a" },
		{ "https://me:12/w@h/a", "https://...@h/a" },
		{ "https://me:p@s/w@h/a", "https://...@h/a" },
		{ "https://to/ken@h/a", "https://...@h/a" },
		{ "https://me:p/w?x@h/a", "https://..." },
		{ "https://me:p/w@h/a?mail=me@h&token=1", "https://..." },
		{ "https://me:pw", "https://..." },
		{ "https:/me:pw@h/a?b", "...@h/a" },
		{ "me:pw@h.example", "...@h.example" },
		{ "token@h.example/a", "...@h.example/a" },
		{ "h.example/a#token", "h.example/a" },
		{ "/a?next=https://h/secret", "/a" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_text(url_redact(cases[i][0]), cases[i][1]);
		assert_text(url_redact(cases[i][1]), cases[i][1]);
	}
	assert_text(url_redact_path("https://me:pw@h:8/token/a"), "https://h:8");
}

static void messages_show_what_holds_no_secret_whole(void **state)
{
	static const char *const texts[] = {
		"http://[::1]:80/a@b",
		"http://10.0.0.1:80/a@2x.png",
		"hf://datasets/a/b@v1",
		"s3://bucket/a@b",
		"s3://bucket/year=1&month=2",
		"https://h/x=1&y=2.png",
		"nfs://host:/a@b",
		"git@h.example:a/b.git",
		"h.example:5000/a:v1@sha256:00",
		"a:v1@typo",
		"./a#1",
		"/data/me@h.example/a",
		"photo@2x.png",
		"*.jp?g",
		"what?",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_text(url_redact(texts[i]), texts[i]);
}

static void an_origin_is_scheme_host_and_port(void **state)
{
	(void)state;
	assert_true(url_same_origin("https://H.example/a", "HTTPS://me@h.example:443/b"));
	assert_false(url_same_origin("https://h.example/", "http://h.example/"));
	assert_false(url_same_origin("https://h.example/", "https://h.example:8443/"));
	assert_false(url_same_origin("https://h.example/", "https://h.example@other.example/"));
	assert_true(url_is_loopback("127.1.2.3:5000") && url_is_loopback("[::1]") && url_is_loopback("a.LOCALHOST/v2"));
	assert_false(url_is_loopback("127.0.0.1.example") || url_is_loopback("localhost.example:1"));
}

static void addresses_resolve_and_keep_their_state(void **state)
{
	(void)state;
	assert_text(url_resolve("http://h/a/b?q", "c?_s=x%3D"), "http://h/a/c?_s=x%3D");
	assert_text(url_resolve("http://h/a/b", "/c d/\xc3\xa9"), "http://h/c%20d/%C3%A9");
	assert_text(url_resolve("https://h/a", "//other/b"), "https://other/b");
	assert_text(url_resolve("https://h/a/b/c", "../d"), "https://h/a/d");
	assert_text(url_resolve("https://h/a", "https://cdn/k/./x//y?s=1"), "https://cdn/k/./x//y?s=1");
	assert_text(url_resolve("https://h/a?n=1", "?n=2"), "https://h/a?n=2");
	assert_text(url_with_query("http://h/u?_s=1", "digest", "sha256:a&b"), "http://h/u?_s=1&digest=sha256:a%26b");
}

static void the_next_link_is_found_among_others(void **state)
{
	(void)state;
	assert_text(url_next_link("http://h/", "</p?a=1,2>; rel=\"next\""), "http://h/p?a=1,2");
	assert_text(url_next_link("http://h/", "</a>; rel=prev; title=\"x, rel=next\", </b>;REL = \"last next\""),
		    "http://h/b");
	assert_text(url_next_link("http://h/", "</a>; rel=\"next-of-kin\""), NULL);
	assert_text(url_next_link("http://h/", NULL), NULL);
}

static double delay_of(int status, const char *header)
{
	char *headers[] = { (char *)header, (char *)"date: Wed, 21 Oct 2015 07:28:00 GMT" };

	return retry_delay_asked(&(struct http_response){ .status = status, .headers = { headers, 2, 2 } });
}

static void waits_are_read_in_every_form(void **state)
{
	(void)state;
	assert_true(delay_of(429, "retry-after: 7") == 7);
	assert_true(delay_of(503, "Retry-After: Wed, 21 Oct 2015 07:28:30 GMT") == 30);
	assert_true(delay_of(429, "RateLimit: \"api\";r=0;t=55") == 55);
	assert_true(delay_of(500, "RateLimit: \"api\";r=9;t=55") < 0);
	assert_true(delay_of(429, "Retry-After: soon") < 0);
	assert_true(delay_of(429, "Retry-After: -3") < 0);
}

static void a_content_range_must_add_up(void **state)
{
	struct content_range range;

	(void)state;
	assert_true(content_range_parse(&range, "bytes 5-9/10") && range.first == 5 && range.total == 10);
	assert_true(content_range_parse(&range, "bytes */0") && range.total == 0);
	assert_true(content_range_parse(&range, "bytes 0-1/*") && range.total == SIZE_UNKNOWN);
	assert_false(content_range_parse(&range, "bytes 5-10/10") || content_range_parse(&range, "bytes 9-5/10"));
}

static void netrc_reads_as_people_write_it(void **state)
{
	char text[] = "# machine no\r\nmacdef init\r\nmachine macro\r\n\r\n"
		      "machine a\r\n login me password #1\r\ndefault password \"two \\\"words\\\"\"";
	SCOPED(netrc) netrc = { 0 };

	(void)state;
	assert_true(netrc_parse(&netrc, text, &(struct error){ 0 }));
	assert_int_equal(netrc.count, 2);
	assert_string_equal(netrc.items[0].machine, "a");
	assert_string_equal(netrc.items[0].password, "#1");
	assert_null(netrc.items[1].machine);
	assert_string_equal(netrc.items[1].password, "two \"words\"");
}

static void a_mistyped_machine_lends_its_login_to_no_other(void **state)
{
	char text[] = "machine a login me port 443 password mine\nmachin b login you password yours\n";
	SCOPED(netrc) netrc = { 0 };

	(void)state;
	assert_true(netrc_parse(&netrc, text, &(struct error){ 0 }));
	assert_int_equal(netrc.count, 1);
	assert_string_equal(netrc.items[0].login, "me");
	assert_string_equal(netrc.items[0].password, "mine");
}

static void bad_requests_are_refused_unsent(void **state)
{
	struct error err;
	AUTO(http_client) *client = http_client_open(&(struct http_options){ 0 }, &err);
	SCOPED(http_request) request = { .url = string_copy("file:///nothing") };

	(void)state;
	assert_null(http_send(client, &request, &err));
	assert_non_null(strstr(err.message, "not an http"));
	http_request_header(&request, "X-Key", "secret\r\nOther: 1");
	assert_null(http_send(client, &request, &err));
	assert_string_equal(err.message, "the header X-Key holds a line break or control character");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_show_no_password_or_query),
		cmocka_unit_test(messages_show_what_holds_no_secret_whole),
		cmocka_unit_test(an_origin_is_scheme_host_and_port),
		cmocka_unit_test(addresses_resolve_and_keep_their_state),
		cmocka_unit_test(the_next_link_is_found_among_others),
		cmocka_unit_test(waits_are_read_in_every_form),
		cmocka_unit_test(a_content_range_must_add_up),
		cmocka_unit_test(netrc_reads_as_people_write_it),
		cmocka_unit_test(a_mistyped_machine_lends_its_login_to_no_other),
		cmocka_unit_test(bad_requests_are_refused_unsent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
