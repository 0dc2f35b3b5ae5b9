/* The signatures and the stream here are what the official Python SDK, 0.13.1, made of our own inputs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/source/odps/endpoints.h"
#include "../../src/source/odps/records.h"
#include "../../src/source/odps/sign.h"
#include "databake/base/text.h"

#define HANGZHOU "https://service.cn-hangzhou.maxcompute.aliyun.com/api"
#define V4_LOGIN "Authorization: ODPS id/20260305/cn-hangzhou/odps/aliyun_v4_request:"

static const char stream_hex[] =
	"08ffffffffffffffffff011204c3a9220a199a9999999999b93f250000003f28013280c49fd50caab4de75"
	"380140c78e034a052d312e35305202ff005a0100016b0100020002016201000080c0ff7fdaa49b8d0680c0"
	"ff7f00f0ffff7f04f8ffff7f9ac5d2af0e";
static const char *const stream_types[] = { "BIGINT",
					    "string",
					    "double",
					    "float",
					    "boolean",
					    "timestamp",
					    "datetime",
					    "date",
					    "decimal(38, 18)",
					    "binary",
					    "MAP<STRING, ARRAY<INT>>",
					    "struct<a:int,`b`:string>" };
static const char stream_csv[] =
	"-9223372036854775808,\"é\"\"\n\",0.1,0.5,true,\"2023-11-14T22:13:20.123456789Z\",\"1969-12-31T23:59:59.999Z\","
	"\"1900-03-01\",\"-1.50\",\"/wA=\",\"[{\"\"key\"\":\"\"k\"\",\"\"value\"\":[1,null]}]\","
	"\"{\"\"a\"\":null,\"\"b\"\":\"\"\"\"}\"\n,,,,,,,,,,,\n";

static void assert_signed(const struct odps_request *request, const char *region, const char *line)
{
	const struct access_key key = { (char *)"id", (char *)"secret", (char *)"token" };
	SCOPED(http_request) out = { 0 };

	odps_sign(request, "http://127.0.0.1:1/api", &(struct odps_signer){ &key, region, 1772672523 }, &out);
	assert_true(strings_contain(&out.headers, line));
	assert_true(strings_contain(&out.headers, "authorization-sts-token: token"));
}

static void signatures_are_those_of_the_sdk(void **state)
{
	const struct odps_request discovery = { "GET",
						"/projects/shop/tunnel",
						{ { "service", "" }, { "curr_project", "shop" } } };
	const struct odps_request start = {
		"POST",
		"/projects/shop/tables/t",
		{ { "downloads", "" }, { "partition", "dt=1 0:0,city=杭州" }, { "asyncmode", "true" } },
		.to_tunnel = true
	};

	(void)state;
	assert_signed(&discovery, NULL, "Authorization: ODPS id:CogPJ2bowcDEs9LoaWHgUrFTL6o=");
	assert_signed(&start, NULL, "Authorization: ODPS id:7vexCZ8FC6CiCHVMfWTMyi9KA8Q=");
	assert_signed(&discovery, "cn-hangzhou", V4_LOGIN "3pVROjWiOhd6Kh7hBWlUsuI23sc=");
	assert_signed(&start, "cn-hangzhou", V4_LOGIN "sl4J+wtaGSgpt76UdeI9xlG/4Ps=");
}

static bool decode(const uint8_t *stream, size_t size, struct buffer *out, struct error *err)
{
	json_auto_t *schema = json_pack("{s:[]}", "columns");
	SCOPED(rendering) rendering = { 0 };
	AUTO(records) *records = NULL;
	size_t rows = 0;

	for (size_t i = 0; i < COUNT_OF(stream_types); i++)
		json_array_append_new(json_object_get(schema, "columns"),
				      json_pack("{s:s, s:s}", "name", "c", "type", stream_types[i]));
	assert_true(rendering_make(&rendering, schema, &(struct source_options){ .table_format = TABLE_CSV }, err));
	records = records_open(&rendering, reader_of_memory(stream, size), 2);
	while (rows < 2 && records_next(records, out, err))
		rows++;
	return rows == 2;
}

static void the_sdks_stream_is_decoded_and_no_cut_passes(void **state)
{
	uint8_t stream[sizeof(stream_hex) / 2];
	struct error err;

	(void)state;
	assert_true(text_from_hex(stream, sizeof(stream), stream_hex));
	for (size_t size = 0; size <= sizeof(stream); size++) {
		SCOPED(buffer) out = { 0 };
		bool whole = decode(stream, size, &out, &err);

		assert_int_equal(whole, size == sizeof(stream));
		if (whole) {
			assert_string_equal(out.data, stream_csv);
			continue;
		}
		assert_int_equal(err.kind, ERROR_DAMAGED);
		assert_true(!out.size || !strcmp(text_after(stream_csv, out.data), ",,,,,,,,,,,\n"));
	}
}

/* Some bits, such as a tag's wire type, carry nothing. */
static void no_flipped_bit_changes_a_value(void **state)
{
	uint8_t stream[sizeof(stream_hex) / 2];
	struct error err;

	(void)state;
	for (size_t bit = 0; bit < 8 * sizeof(stream); bit++) {
		SCOPED(buffer) out = { 0 };

		text_from_hex(stream, sizeof(stream), stream_hex);
		stream[bit / 8] ^= 1U << bit % 8;
		if (decode(stream, sizeof(stream), &out, &err))
			assert_string_equal(out.data, stream_csv);
	}
}

static void a_row_that_swells_past_the_limit_is_refused(void **state)
{
	/* Field 1 holds 512 structs, whose one field has a name of 1 MiB. */
	const uint8_t stream[2048] = { 0x0a, 0x80, 0x04 };
	SCOPED(buffer) type = { 0 }, out = { 0 };
	SCOPED(rendering) rendering = { 0 };
	struct error err;

	(void)state;
	buffer_add_string(&type, "array<struct<");
	memset(buffer_extend(&type, MiB), 'a', MiB);
	buffer_add_string(&type, ":int>>");
	rendering.columns = type_parse(&rendering.arena, type.data, false, &err);
	type_set_name(&rendering.arena, rendering.columns, "c");
	AUTO(records) *records = records_open(&rendering, reader_of_memory(stream, sizeof(stream)), 1);

	assert_false(records_next(records, &out, &err));
	assert_non_null(strstr(err.message, "more than 256 MiB"));
	assert_int_equal(out.size, 0);
}

static void malformed_types_are_refused(void **state)
{
	static const char *const texts[] = { "",
					     "blob",
					     "array<>",
					     "array<int,int>",
					     "map<int>",
					     "struct<int>",
					     "struct<`a:int>",
					     "decimal(1",
					     "int int",
					     "vector(string,2)" };
	SCOPED(arena) arena = { 0 };
	SCOPED(buffer) deep = { 0 };
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_null(type_parse(&arena, texts[i], false, &err));
	for (size_t i = 0; i < 100000; i++)
		buffer_add_string(&deep, "array<");
	assert_null(type_parse(&arena, deep.data, false, &err));
}

static void assert_endpoint(const char *endpoint, const char *region, const char *api, const char *signing_region)
{
	SCOPED(endpoints) endpoints = { 0 };
	struct error err;

	assert_int_equal(
		endpoints_resolve(&endpoints,
				  &(struct source_options){ .endpoint = (char *)endpoint, .region = (char *)region },
				  NULL, &err),
		api != NULL);
	if (api) {
		assert_string_equal(endpoints.api, api);
		assert_string_equal(endpoints.region ? endpoints.region : "", signing_region);
	}
}

static void a_region_gives_the_endpoint_and_an_endpoint_the_region(void **state)
{
	(void)state;
	assert_endpoint(NULL, "cn-hangzhou", HANGZHOU, "cn-hangzhou");
	assert_endpoint("service.cn-hangzhou.maxcompute.aliyun.com", NULL, HANGZHOU, "cn-hangzhou");
	assert_endpoint("http://service.cn-beijing-vpc.maxcompute.aliyun-inc.com/api/", NULL,
			"http://service.cn-beijing-vpc.maxcompute.aliyun-inc.com/api", "cn-beijing");
	assert_endpoint("127.0.0.1:8080", NULL, "http://127.0.0.1:8080", "");
	assert_endpoint(NULL, NULL, NULL, NULL);
	assert_endpoint(NULL, "example.org/", NULL, NULL);
	assert_endpoint("https://id:secret@example.org/api", NULL, NULL, NULL);
}

static void a_discovered_tunnel_keeps_to_tls_and_to_the_services_hosts(void **state)
{
	static const struct {
		const char *api, *answer, *tunnel;
	} cases[] = {
		{ HANGZHOU, "dt.cn-hangzhou.maxcompute.aliyun.com\n", "https://dt.cn-hangzhou.maxcompute.aliyun.com" },
		{ "https://odps.example/api", "odps.example:8443", "https://odps.example:8443" },
		{ HANGZHOU, "http://dt.cn-hangzhou.maxcompute.aliyun.com" },
		{ HANGZHOU, "dt.maxcompute.aliyun.com.example" },
		{ HANGZHOU, "dt.maxcompute.aliyun.com@odps.example" },
		{ HANGZHOU, "odps.example/.maxcompute.aliyun.com" },
		{ HANGZHOU, "odps.example#.maxcompute.aliyun.com" },
		{ HANGZHOU, "" },
		{ "https://odps.example/api", "dt.cn-hangzhou.maxcompute.aliyun.com" },
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(endpoints) endpoints = { string_copy(cases[i].api) };

		assert_int_equal(endpoints_accept_tunnel(&endpoints, cases[i].answer, &err), cases[i].tunnel != NULL);
		assert_string_equal(endpoints.tunnel ? endpoints.tunnel : "", cases[i].tunnel ? cases[i].tunnel : "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(signatures_are_those_of_the_sdk),
		cmocka_unit_test(the_sdks_stream_is_decoded_and_no_cut_passes),
		cmocka_unit_test(no_flipped_bit_changes_a_value),
		cmocka_unit_test(a_row_that_swells_past_the_limit_is_refused),
		cmocka_unit_test(malformed_types_are_refused),
		cmocka_unit_test(a_region_gives_the_endpoint_and_an_endpoint_the_region),
		cmocka_unit_test(a_discovered_tunnel_keeps_to_tls_and_to_the_services_hosts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
