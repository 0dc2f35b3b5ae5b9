#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/source/common/remote.h"
#include "../../src/source/s3/page.h"
#include "../../src/source/s3/route.h"
#include "databake/cloud/sigv4.h"

/* The signatures are botocore's for the same requests. */
static void signatures_match_the_aws_client(void **state)
{
	static const struct {
		const char *url, *secret, *token, *header, *signature;
	} cases[] = {
		{ "https://pets.example.org/a%20b//./%2B%3D/../%C3%A9", "secret", NULL,
		  "x-amz-request-payer:  two   words ",
		  "62c32192c0dfbae5f7b2125c8fbd0ef613d38c9e654323a785b0a48fde6ea4b8" },
		{ "http://127.0.0.1:9000/pets?continuation-token=%2B%2F%3D&list-type=2&prefix=",
		  "a secret that is longer than one block of the hash that it is the key of", "to/ken=",
		  "X-Amz-Date-Extra: 1", "f1b45e8901d66211f345f1e35d9e7f146ee4bb32af8241aabf7aad64b7646e6c" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(access_key)
		key = { string_copy("ID"), string_copy(cases[i].secret), string_copy(cases[i].token), 0 };
		SCOPED(http_request) request = { 0 };

		strings_add(&request.headers, cases[i].header);
		sigv4_sign(&(struct sigv4_request){ "GET", cases[i].url, NULL, "eu-west-3", "s3", 1700000000 }, &key,
			   &request);
		assert_string_equal(strrchr(request.headers.items[request.headers.count - 1], '=') + 1,
				    cases[i].signature);
	}
}

static bool parse_page(struct bucket_page *page, const char *text, struct error *err)
{
	SCOPED(buffer) document = { 0 };

	buffer_add_string(&document, text);
	return s3_page_parse(page, &document, err);
}

#define LISTING(inner) "<ListBucketResult>" inner "</ListBucketResult>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define OBJECT "<Contents><Key>a+b%2B&amp;</Key><Size>7</Size><Owner><ID>1</ID></Owner></Contents>"

static void keys_are_decoded_only_when_the_reply_says_so(void **state)
{
	SCOPED(bucket_page) plain = { 0 }, encoded = { 0 };
	struct error err;

	(void)state;
	assert_true(parse_page(&plain, LISTING(LAST OBJECT), &err));
	assert_string_equal(plain.items[0].key, "a+b%2B&");
	assert_true(parse_page(&encoded, LISTING(LAST OBJECT "<EncodingType>url</EncodingType>"), &err));
	assert_string_equal(encoded.items[0].key, "a b+&");
}

static void a_listing_that_may_lack_keys_is_refused(void **state)
{
	static const char *const replies[] = {
		"<ListBucketResult>" LAST OBJECT,
		LISTING(OBJECT),
		LISTING("<IsTruncated>true</IsTruncated>" OBJECT),
		LISTING(LAST "<KeyCount>2</KeyCount>" OBJECT),
		LISTING(LAST "<Contents><Key>a</Key></Contents>"),
		LISTING(LAST "<Contents><Key>a</Key><Size>-1</Size></Contents>"),
		"<ListAllMyBucketsResult>" LAST "</ListAllMyBucketsResult>",
		"<!DOCTYPE x [<!ENTITY a 'b'>]>" LISTING(LAST),
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(replies); i++) {
		SCOPED(bucket_page) page = { 0 };

		assert_false(parse_page(&page, replies[i], &err));
	}
}

static void profiles_read_as_the_aws_tools_write_them(void **state)
{
	char text[] = "; note\n[profile 'my lab']\r\n  Region = eu-west-3\n  s3 =\n    region = nested\n  key: a=b\n"
		      "[default]\nregion=first\nregion=\"second\"\n";
	char pasted[] = "[default]\naws_access_key_id\xC2\xA0= x\n";
	char broken[] = "[default]\nsecret-on-its-own\n";
	SCOPED(profiles) profiles = { 0 };
	struct error err;

	(void)state;
	assert_true(profiles_parse(&profiles, text, &err));
	assert_string_equal(profiles_get(&profiles, "my lab", "region"), "eu-west-3");
	assert_string_equal(profiles_get(&profiles, "my lab", "s3.region"), "nested");
	assert_string_equal(profiles_get(&profiles, "my lab", "key"), "a=b");
	assert_string_equal(profiles_get(&profiles, "default", "region"), "second");
	assert_false(profiles_parse(&profiles, broken, &err));
	assert_non_null(strstr(err.message, "line 2"));
	assert_null(strstr(err.message, "secret"));
	assert_false(profiles_parse(&profiles, pasted, &err));
	assert_string_equal(err.message, "line 2 has a no-break space (U+00A0)");
}

static void a_comment_may_follow_a_value(void **state)
{
	char text[] = "[a]\nregion = 'x' ; note\nkey = #1#2 # note\nquoted = \"a #b\"\ncredential_process = a ; b\n"
		      "aws_secret_access_key = hush # rotated\n";
	SCOPED(profiles) profiles = { 0 };
	struct error err;

	(void)state;
	assert_true(profiles_parse(&profiles, text, &err));
	assert_string_equal(profiles_get(&profiles, "a", "region"), "x");
	assert_string_equal(profiles_get(&profiles, "a", "key"), "#1#2");
	assert_string_equal(profiles_get(&profiles, "a", "quoted"), "a #b");
	assert_string_equal(profiles_get(&profiles, "a", "credential_process"), "a ; b");
	assert_string_equal(profiles_get(&profiles, "a", "aws_secret_access_key"), "hush");
}

/* The number is date(1)'s. */
static void an_expiry_is_read_in_every_spelling(void **state)
{
	(void)state;
	assert_int_equal(text_to_time("2026-01-31T12:00:00Z"), 1769860800);
	assert_int_equal(text_to_time("2026-01-31 13:00:00.250+01:00"), 1769860800);
	assert_int_equal(text_to_time("2026-01-31"), 0);
}

/* Routes only make addresses: nothing here opens a connection. */
static void settle(struct route *route, const char *from, const char *region)
{
	AUTO_FREE char *owned = string_copy(region);
	struct error err;
	const char *key;

	assert_true(route_parse(route, from, &key, &err));
	assert_true(
		route_resolve(route, &(struct source_options){ .region = owned }, &(struct profiles){ 0 }, "", &err));
}

static void assert_url(const struct route *route, const char *start, const char *end)
{
	AUTO_FREE char *url = route_url(route, "a b//./+", NULL);

	assert_memory_equal(url, start, strlen(start));
	assert_string_equal(url + strlen(url) - strlen(end), end);
}

static void a_bucket_is_addressed_in_its_region(void **state)
{
	SCOPED(route) plain = { 0 }, dotted = { 0 }, oss = { 0 };

	(void)state;
	settle(&plain, "s3://pets/x", "us-west-2");
	assert_url(&plain, "https://pets.s3.us-west-2.", ".com/a%20b//./%2B");
	assert_false(route_move_region(&plain, "elsewhere.test/"));
	assert_true(route_move_region(&plain, "cn-north-1"));
	assert_url(&plain, "https://pets.s3.cn-north-1.", ".com.cn/a%20b//./%2B");
	assert_true(route_move_region(&plain, "eusc-de-east-1"));
	assert_url(&plain, "https://pets.s3.eusc-de-east-1.", ".eu/a%20b//./%2B");
	settle(&dotted, "s3://my.pets", "us-west-2");
	assert_url(&dotted, "https://s3.us-west-2.", "/my.pets/a%20b//./%2B");
	settle(&oss, "oss://pets", "oss-cn-beijing");
	assert_url(&oss, "https://pets.oss-cn-beijing.", ".com/a%20b//./%2B");
	assert_false(route_move_oss_endpoint(&oss, "oss-cn-shanghai.elsewhere.test"));
}

static void a_profile_gives_the_endpoint_and_how_to_address_it(void **state)
{
	char text[] = "[profile lab]\nservices = own\ns3 =\n addressing_style = virtual\n"
		      "[services own]\ns3 =\n endpoint_url = store.test:9000/\n";
	AUTO(environment) *ignoring =
		environment_open((const char *[]){ "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true", NULL });
	SCOPED(profiles) profiles = { 0 };
	SCOPED(route) route = { 0 };
	struct error err;
	const char *key;

	(void)state;
	assert_true(profiles_parse(&profiles, text, &err));
	assert_true(route_parse(&route, "s3://pets", &key, &err));
	assert_true(route_resolve(&route, &(struct source_options){ 0 }, &profiles, "lab", &err));
	assert_url(&route, "https://pets.store.test:9000/a", "%2B");
	profiles.environment = ignoring;
	assert_null(profiles_endpoint(&profiles, "lab", "s3", "AWS_ENDPOINT_URL_S3"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(signatures_match_the_aws_client),
		cmocka_unit_test(keys_are_decoded_only_when_the_reply_says_so),
		cmocka_unit_test(a_listing_that_may_lack_keys_is_refused),
		cmocka_unit_test(profiles_read_as_the_aws_tools_write_them),
		cmocka_unit_test(a_comment_may_follow_a_value),
		cmocka_unit_test(an_expiry_is_read_in_every_spelling),
		cmocka_unit_test(a_bucket_is_addressed_in_its_region),
		cmocka_unit_test(a_profile_gives_the_endpoint_and_how_to_address_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
