#include "page.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/markup/xml.h"

struct page_parse {
	struct bucket_page *page;
	struct bucket_object object;
	uint64_t stated_count;
	bool has_size, is_listing, says_if_truncated, truncated, encoded, incomplete;
};

static void replace_text(char **field, const char *text)
{
	free(*field);
	*field = *text ? string_copy(text) : NULL;
}

static void end_object(struct page_parse *parse)
{
	if (parse->object.key && parse->has_size) {
		LIST_PUSH(parse->page, parse->object);
		parse->object = (struct bucket_object){ 0 };
	} else {
		parse->incomplete = true;
	}
	parse->has_size = false;
}

static void visit_page(void *context, unsigned depth, const char *name, const char *text)
{
	struct page_parse *parse = context;

	if (depth == 0) {
		parse->is_listing = !strcmp(name, "ListBucketResult");
	} else if (depth == 1 && !strcmp(name, "Contents")) {
		end_object(parse);
	} else if (depth == 1 && !strcmp(name, "IsTruncated")) {
		parse->truncated = !strcmp(text, "true");
		parse->says_if_truncated = parse->truncated || !strcmp(text, "false");
	} else if (depth == 1 && !strcmp(name, "NextContinuationToken")) {
		replace_text(&parse->page->next_token, text);
	} else if (depth == 1 && !strcmp(name, "KeyCount")) {
		parse->incomplete |= !text_to_u64(text, &parse->stated_count);
	} else if (depth == 1 && !strcmp(name, "EncodingType")) {
		parse->encoded = !strcmp(text, "url");
	} else if (depth == 2 && !strcmp(name, "Key")) {
		replace_text(&parse->object.key, text);
	} else if (depth == 2 && !strcmp(name, "ETag")) {
		replace_text(&parse->object.etag, text);
	} else if (depth == 2 && !strcmp(name, "LastModified")) {
		parse->object.modified = text_to_time(text);
	} else if (depth == 2 && !strcmp(name, "Size")) {
		parse->has_size = text_to_u64(text, &parse->object.size) && parse->object.size <= INT64_MAX;
	}
}

/* EncodingType may come after the keys, so they are decoded last. */
static bool decode_keys(struct bucket_page *page, struct error *err)
{
	for (size_t i = 0; i < page->count; i++) {
		char *key = page->items[i].key;
		AUTO_FREE char *listed = string_copy(key);

		for (char *plus = key; (plus = strchr(plus, '+'));)
			*plus = ' ';
		if (!text_percent_decode(key))
			return error_set(err, "the key %s holds a NUL or a malformed escape", listed);
	}
	return true;
}

bool s3_page_parse(struct bucket_page *page, const struct buffer *document, struct error *err)
{
	struct page_parse parse = { .page = page };
	bool whole = xml_walk(document, NULL, visit_page, &parse);

	free(parse.object.key);
	free(parse.object.etag);
	if (!whole || !parse.is_listing || !parse.says_if_truncated || parse.incomplete ||
	    parse.stated_count > page->count)
		return error_of_kind(err, ERROR_TRANSIENT, "the reply is not a whole bucket listing");
	if (parse.truncated && !page->next_token)
		return error_set(err, "the server cut the listing short and gave no continuation token: "
				      "it does not support ListObjectsV2");
	if (!parse.truncated)
		free(TAKE(page->next_token));
	return !parse.encoded || decode_keys(page, err);
}
