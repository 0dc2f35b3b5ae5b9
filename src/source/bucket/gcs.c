/* gs://, by the JSON API of Google Cloud Storage. An object's version is its generation. */
#include <jansson.h>
#include <string.h>

#include "../kinds.h"
#include "rest_bucket.h"

#define SERVER "https://storage.googleapis.com"
#define SCOPE "https://www.googleapis.com/auth/devstorage.read_only"
#define CRC_LABEL "crc32c="

static bool connect_gcs(struct rest_bucket *self, struct error *err)
{
	const struct source_context *context = self->context;
	const char *emulator = environment_get(context->environment, "STORAGE_EMULATOR_HOST");

	(void)err;
	self->server = url_base(self->options->endpoint ? self->options->endpoint : emulator ? emulator : SERVER);
	/* As in Google's own clients, an emulator gets no credentials. */
	if (self->options->endpoint || !emulator)
		self->tokens = token_cache_open(google_token,
						&(struct token_settings){ context->http, context->environment, SCOPE });
	return true;
}

static char *list_url(const struct rest_bucket *self, const char *prefix, const char *token, unsigned maximum)
{
	struct buffer url = { 0 };

	buffer_format(&url, "%s/storage/v1/b/%s/o?prettyPrint=false&maxResults=%u", self->server, self->name, maximum);
	url_add_field(&url, "fields", "kind,items(name,size,generation,crc32c),nextPageToken");
	url_add_field(&url, "prefix", prefix);
	url_add_field(&url, "pageToken", token);
	return buffer_take(&url);
}

bool gcs_parse_page(struct bucket_page *page, const struct buffer *body, struct error *err)
{
	json_auto_t *reply = json_loadb(buffer_text(body), body->size, 0, NULL);
	const char *kind = NULL, *token = NULL;
	json_t *items = NULL;
	bool whole =
		json_unpack(reply, "{s:s, s?o, s?s}", "kind", &kind, "items", &items, "nextPageToken", &token) == 0 &&
		strcmp(kind, "storage#objects") == 0 && (!items || json_is_array(items));

	for (size_t i = 0; whole && i < json_array_size(items); i++) {
		const char *name, *size, *generation, *crc = "";
		uint64_t bytes, number;

		whole = json_unpack(json_array_get(items, i), "{s:s, s:s, s:s, s?s}", "name", &name, "size", &size,
				    "generation", &generation, "crc32c", &crc) == 0 &&
			text_to_u64(size, &bytes) && bytes <= INT64_MAX && text_to_u64(generation, &number);
		if (whole)
			LIST_PUSH(page, ((struct bucket_object){ string_copy(name),
								 string_format("%s:%s", generation, crc), bytes }));
	}
	page->next_token = token && *token ? string_copy(token) : NULL;
	return whole || error_of_kind(err, ERROR_TRANSIENT, "the reply is not a whole bucket listing");
}

/* Unless gzip is asked for, an object that is stored with that encoding comes unpacked, and never in ranges. */
static void address(const struct rest_bucket *self, const char *key, const char *version, struct http_request *request)
{
	struct buffer url = { 0 };

	buffer_format(&url, "%s/download/storage/v1/b/%s/o/", self->server, self->name);
	text_add_percent_encoded(&url, key, "");
	buffer_add_string(&url, "?alt=media");
	url_add_field(&url, "generation", version);
	request->url = buffer_take(&url);
	http_request_header(request, "Accept-Encoding", "gzip");
}

static char *describe(const struct http_response *response)
{
	const char *generation = http_header(response, "x-goog-generation");
	AUTO_FREE char *hashes = http_header_list(response, "x-goog-hash");
	const char *crc = hashes ? strstr(hashes, CRC_LABEL) : NULL;

	crc = crc ? crc + strlen(CRC_LABEL) : "";
	return generation ? string_format("%s:%.*s", generation, (int)strcspn(crc, ", "), crc) : NULL;
}

static char *words(const struct buffer *body)
{
	json_auto_t *reply = json_loadb(buffer_text(body), body->size, 0, NULL);

	return string_copy(json_string_value(json_object_get(json_object_get(reply, "error"), "message")));
}

struct source *gcs_source_open(const struct source_options *options, const struct source_context *context,
			       struct error *err)
{
	static const struct rest_dialect dialect = {
		.checksum = CHECKSUM_CRC32C,
		.rights = "the role Storage Object Viewer",
		.credentials = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS",
		.connect = connect_gcs,
		.list_url = list_url,
		.parse_page = gcs_parse_page,
		.address = address,
		.describe = describe,
		.words = words,
	};

	return rest_source_open(NEW(struct rest_bucket), &dialect, options->from + strlen("gs://"), options, context,
				err);
}
