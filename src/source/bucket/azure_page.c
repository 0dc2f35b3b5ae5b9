/* Parses one reply to List Blobs. */
#include <string.h>
#include <strings.h>

#include "databake/markup/xml.h"
#include "rest_bucket.h"

struct page_parse {
	struct bucket_page *page;
	bool is_listing, damaged, in_properties, is_encoded;
	/* Of the blob that is being read. */
	char *name, *etag, *md5;
	uint64_t size;
	bool has_size, is_dir;
};

static void end_blob(struct page_parse *self)
{
	const char *etag = self->etag ? self->etag + (*self->etag == '"') : "";

	if (!self->name || !*etag || !self->has_size || (self->is_encoded && !text_percent_decode(self->name)))
		self->damaged = true;
	else
		LIST_PUSH(self->page,
			  ((struct bucket_object){
				  string_format("%s%s", self->name, self->is_dir && !self->size ? "/" : ""),
				  string_format("%.*s:%s", (int)strcspn(etag, "\""), etag, self->md5 ? self->md5 : ""),
				  self->size }));
	free(TAKE(self->name));
	free(TAKE(self->etag));
	free(TAKE(self->md5));
	self->has_size = self->is_dir = false;
}

static void open_element(void *context, unsigned depth, const char *name, const char **attributes)
{
	struct page_parse *self = context;

	if (depth != 3)
		return;
	self->in_properties = strcmp(name, "Properties") == 0;
	if (strcmp(name, "Name") == 0)
		self->is_encoded =
			attributes[0] && strcmp(attributes[0], "Encoded") == 0 && strcmp(attributes[1], "true") == 0;
}

static void keep(char **field, const char *text)
{
	free(*field);
	*field = *text ? string_copy(text) : NULL;
}

static void close_element(void *context, unsigned depth, const char *name, const char *text)
{
	struct page_parse *self = context;
	bool is_property = depth == 4 && self->in_properties;

	if (depth == 0)
		self->is_listing = strcmp(name, "EnumerationResults") == 0;
	else if (depth == 1 && strcmp(name, "NextMarker") == 0)
		keep(&self->page->next_token, text);
	else if (depth == 2 && strcmp(name, "Blob") == 0)
		end_blob(self);
	else if (depth == 3 && strcmp(name, "Name") == 0)
		keep(&self->name, text);
	else if (is_property && strcmp(name, "Etag") == 0)
		keep(&self->etag, text);
	else if (is_property && strcmp(name, "Content-MD5") == 0)
		keep(&self->md5, text);
	else if (is_property && strcmp(name, "Content-Length") == 0)
		self->has_size = text_to_u64(text, &self->size) && self->size <= INT64_MAX;
	else if (depth == 4 && strcasecmp(name, "hdi_isfolder") == 0)
		self->is_dir = strcasecmp(text, "true") == 0;
}

bool azure_parse_page(struct bucket_page *page, const struct buffer *body, struct error *err)
{
	struct page_parse parse = { page };
	bool whole = xml_walk(body, open_element, close_element, &parse);

	free(parse.name);
	free(parse.etag);
	free(parse.md5);
	return (whole && parse.is_listing && !parse.damaged) ||
	       error_of_kind(err, ERROR_TRANSIENT, "the reply is not a whole container listing");
}
