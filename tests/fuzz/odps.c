/* Up to the first NUL: a MaxCompute address, a reply of its API, or column types with ";" between. Then a stream. */
#include <string.h>

#include "../../src/source/odps/catalog.h"
#include "../../src/source/odps/endpoints.h"
#include "../../src/source/odps/records.h"

static void decode(const char *types, int format, const uint8_t *stream, size_t size)
{
	AUTO_FREE char *list = string_copy(types);
	json_auto_t *schema = json_pack("{s:[]}", "columns");
	SCOPED(rendering) rendering = { 0 };
	SCOPED(buffer) out = { 0 };
	struct error err;

	for (char *rest = list; rest;)
		json_array_append_new(json_object_get(schema, "columns"),
				      json_pack("{s:s, s:s}", "name", "c", "type", strsep(&rest, ";")));
	if (!rendering_make(&rendering, schema, &(struct source_options){ .table_format = format }, &err))
		return;
	AUTO(records) *records = records_open(&rendering, reader_of_memory(stream, size), 2);

	for (int row = 0; row < 2 && records_next(records, &out, &err); row++)
		if (out.data[out.size - 1] != '\n')
			abort();
}

static void parse_replies(const struct buffer *text)
{
	SCOPED(table_url) address = { 0 };
	SCOPED(table_catalog) catalog = { 0 };
	SCOPED(endpoints) endpoints = { .api = string_copy("https://service.invalid/api") };
	AUTO_FREE char *marker = NULL;
	struct error err;

	endpoints_accept_tunnel(&endpoints, text->data, &err);
	table_url_parse(&address, text->data, &err);
	table_catalog_parse_table(&catalog, text, &err);
	table_catalog_parse_page(&catalog, &address.wanted, text, &marker, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) text = { 0 };

	buffer_add(&text, data, strnlen((const char *)data, size));
	size_t start = MIN(text.size + 1, size);

	parse_replies(&text);
	decode(text.data, TABLE_JSONL, data + start, size - start);
	decode(text.data, TABLE_CSV, data + start, size - start);
	return 0;
}
