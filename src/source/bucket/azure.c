/* az://, and the web addresses of Azure Blob Storage. A blob's version is its ETag. */
#include <openssl/hmac.h>
#include <string.h>
#include <strings.h>

#include "../kinds.h"
#include "databake/markup/xml.h"
#include "databake/tree/path.h"
#include "rest_bucket.h"

#define API_VERSION "2021-12-02"
#define RESOURCE "https://storage.azure.com"
#define PUBLIC_SUFFIX "core.windows.net"
#define ACCOUNT_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789"
#define CONNECTION_VARIABLE "AZURE_STORAGE_CONNECTION_STRING"

struct container {
	struct rest_bucket rest;
	struct url pasted; /* zeroed for az:// */
	char *account, *sas;
	struct buffer key;
};

static bool is_blob_host(const char *host)
{
	static const char *const suffixes[] = { PUBLIC_SUFFIX, "core.chinacloudapi.cn", "core.usgovcloudapi.net" };
	const char *suffix = text_after(host + strspn(host, ACCOUNT_CHARACTERS), ".blob.");

	for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
		if (strcmp(suffix, suffixes[i]) == 0)
			return true;
	return false;
}

/* An address that looks like a file's, or is signed for one blob, is a plain download. */
bool azure_is_url(const char *from)
{
	SCOPED(url) url = { 0 };

	if (!url_parse(&url, from, &(struct error){ 0 }) || strcmp(url.scheme, "https") != 0 || !is_blob_host(url.host))
		return false;
	AUTO_FREE char *query = string_format("&%s&", url.query ? url.query : "");

	return !strchr(strrchr(url.path, '/'), '.') && !strstr(query, "&sr=b");
}

/* A setting of the connection string, or else the first of the variables that is set. */
static char *setting(const struct environment *environment, const char *name, const char *variable, const char *other)
{
	const char *at = environment_get(environment, CONNECTION_VARIABLE), *value = NULL;
	AUTO_FREE char *copy = NULL;

	for (size_t length; at && *at && !copy; at += length + (at[length] == ';')) {
		at += strspn(at, " \t\r\n");
		length = strcspn(at, ";");
		if (strncasecmp(at, name, strlen(name)) == 0 && at[strlen(name)] == '=')
			copy = string_copy_n(at + strlen(name) + 1, length - strlen(name) - 1);
	}
	if (!at && variable && !(value = environment_get(environment, variable)) && other)
		value = environment_get(environment, other);
	if (value)
		copy = string_copy(value);
	return copy ? string_copy(text_trim(copy)) : NULL;
}

static bool find_server(struct container *self, const char *named, struct error *err)
{
	const struct environment *environment = self->rest.context->environment;
	AUTO_FREE char *endpoint = setting(environment, "BlobEndpoint", NULL, NULL);
	AUTO_FREE char *suffix = setting(environment, "EndpointSuffix", NULL, NULL);
	const char *given = self->rest.options->endpoint ? self->rest.options->endpoint : endpoint;
	SCOPED(url) url = { 0 };

	if (self->pasted.host)
		self->rest.server = string_format("https://%s", self->pasted.authority);
	else if (given)
		self->rest.server = url_base(given);
	else if (named && *named && !named[strspn(named, ACCOUNT_CHARACTERS)])
		self->rest.server = string_format("https://%s.blob.%s", named, suffix ? suffix : PUBLIC_SUFFIX);
	else
		return error_of_kind(err, ERROR_USAGE, "az:// needs the name of the storage account") ||
		       error_hint(err, "set AZURE_STORAGE_ACCOUNT, or give https://ACCOUNT.blob." PUBLIC_SUFFIX
				       "/CONTAINER/");
	if (!url_parse(&url, self->rest.server, err))
		return false;
	/* An emulator has the account in its path. */
	self->account = is_blob_host(url.host) ? string_copy_n(url.host, strcspn(url.host, "."))
					       : string_copy(named ? named : path_name(url.path));
	return true;
}

/* The environment's key and SAS are those of its account, and a pasted address may be another's. */
static bool connect_azure(struct rest_bucket *rest, struct error *err)
{
	struct container *self = (struct container *)rest;
	const struct environment *environment = rest->context->environment;
	AUTO_FREE char *named =
		setting(environment, "AccountName", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME");
	AUTO_FREE char *key = setting(environment, "AccountKey", "AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY");
	AUTO_FREE char *sas = setting(environment, "SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN", NULL);

	if (!find_server(self, named, err))
		return false;
	bool are_its = !rest->options->anonymous && (named ? strcmp(named, self->account) == 0 : !self->pasted.host);

	if (self->pasted.query && strstr(self->pasted.query, "sig="))
		self->sas = string_copy(self->pasted.query);
	else if (are_its && key)
		return base64_decode(&self->key, key) || error_set(err, "the storage account's key is not base64");
	else if (are_its && sas)
		self->sas = string_copy(sas + (*sas == '?'));
	else
		rest->tokens = token_cache_open(azure_token,
						&(struct token_settings){ rest->context->http, environment, RESOURCE });
	return true;
}

/* The names are in the order that a signature needs. */
static char *list_url(const struct rest_bucket *self, const char *prefix, const char *token, unsigned maximum)
{
	struct buffer url = { 0 };

	buffer_format(&url, "%s/%s?comp=list&include=metadata", self->server, self->name);
	url_add_field(&url, "marker", token);
	buffer_format(&url, "&maxresults=%u", maximum);
	url_add_field(&url, "prefix", prefix);
	buffer_add_string(&url, "&restype=container");
	return buffer_take(&url);
}

static void address(const struct rest_bucket *self, const char *key, const char *version, struct http_request *request)
{
	struct buffer url = { 0 };

	buffer_format(&url, "%s/%s/", self->server, self->name);
	text_add_percent_encoded(&url, key, "/");
	request->url = buffer_take(&url);
	if (version)
		http_request_header(request, "If-Match", "\"%s\"", version);
}

static const char *header_of(const struct http_request *request, const char *start)
{
	for (size_t i = 0; i < request->headers.count; i++)
		if (text_after(request->headers.items[i], start))
			return text_after(request->headers.items[i], start);
	return "";
}

/* Shared Key signs eleven standard headers, of which these requests have two, and then ours and the resource. */
static void sign_with_key(const struct container *self, const char *date, struct http_request *request)
{
	AUTO_FREE char *path = string_copy(strchr(strstr(request->url, "://") + strlen("://"), '/'));
	char *query = path;
	SCOPED(buffer) text = { 0 };
	SCOPED(buffer) signature = { 0 };
	uint8_t mac[DIGEST_SIZE];

	buffer_format(&text, "GET\n\n\n\n\n\n\n\n%s\n\n\n%s\nx-ms-date:%s\nx-ms-version:" API_VERSION "\n/%s%s",
		      header_of(request, "If-Match: "), header_of(request, "Range: "), date, self->account,
		      strsep(&query, "?"));
	for (char *field; (field = strsep(&query, "&"));) {
		field[strcspn(field, "=")] = ':';
		text_percent_decode(field);
		buffer_format(&text, "\n%s", field);
	}
	HMAC(EVP_sha256(), self->key.data, (int)self->key.size, (const uint8_t *)text.data, text.size, mac, NULL);
	base64_add(&signature, mac, sizeof(mac));
	http_request_header(request, "Authorization", "SharedKey %s:%s", self->account, signature.data);
}

static bool sign(const struct rest_bucket *rest, struct http_request *request)
{
	const struct container *self = (const struct container *)rest;
	char date[sizeof("Thu, 01 Jan 1970 00:00:00 GMT")];
	struct tm now;

	strftime(date, sizeof(date), "%a, %d %b %Y %T GMT", gmtime_r(&(time_t){ time(NULL) }, &now));
	http_request_header(request, "x-ms-date", "%s", date);
	http_request_header(request, "x-ms-version", API_VERSION);
	if (self->key.size)
		sign_with_key(self, date, request);
	if (self->sas) {
		AUTO_FREE char *plain = request->url;

		request->url = string_format("%s%c%s", plain, strchr(plain, '?') ? '&' : '?', self->sas);
	}
	return self->key.size || self->sas;
}

static char *describe(const struct http_response *response)
{
	const char *etag = http_header(response, "ETag"), *is_dir = http_header(response, "x-ms-meta-hdi_isfolder");
	const char *md5 = http_header(response, response->status == 206 ? "x-ms-blob-content-md5" : "Content-MD5");

	if (!etag || (is_dir && strcasecmp(is_dir, "true") == 0))
		return NULL;
	etag += *etag == '"';
	return string_format("%.*s:%s", (int)strcspn(etag, "\""), etag, md5 ? md5 : "");
}

/* Further lines and elements may repeat the signature. */
static char *words(const struct buffer *body)
{
	AUTO_FREE char *code = xml_find(body, "Code"), *message = xml_find(body, "Message");

	return code && message ? string_format("%s: %.*s", code, (int)strcspn(message, "\n"), message) : NULL;
}

static void release(struct rest_bucket *rest)
{
	struct container *self = (struct container *)rest;

	url_release(&self->pasted);
	buffer_release(&self->key);
	free(self->account);
	free(self->sas);
}

struct source *azure_source_open(const struct source_options *options, const struct source_context *context,
				 struct error *err)
{
	static const struct rest_dialect dialect = {
		.checksum = CHECKSUM_MD5,
		.rights = "to read and list, as the role Storage Blob Data Reader may",
		.credentials = "set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN",
		.connect = connect_azure,
		.list_url = list_url,
		.parse_page = azure_parse_page,
		.address = address,
		.describe = describe,
		.words = words,
		.sign = sign,
		.release = release,
	};
	struct container *self = NEW(struct container);
	const char *path = options->from + strlen("az://");

	if (azure_is_url(options->from) && url_parse(&self->pasted, options->from, err))
		path = text_percent_decode(self->pasted.path) ? self->pasted.path + 1 : "";
	return rest_source_open(&self->rest, &dialect, path, options, context, err);
}
