#include "remote.h"

#include <string.h>
#include <strings.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/layer/file_time.h"
#include "databake/net/url.h"

#define SETTLED_SECONDS 2
#define CHECK_THREADS 16

bool remote_parse_sha256(struct digest *digest, const char *text)
{
	return text_from_hex(digest->bytes, DIGEST_SIZE, strncasecmp(text, "sha256:", 7) ? text : text + 7);
}

static bool check_header(const char *line, struct error *err)
{
	static const char *const reserved[] = { "Range:", "If-Range:", "Accept-Encoding:" };

	if (!http_check_header(line, err))
		return error_of_kind(err, ERROR_USAGE, "--header: %s", err->message);
	for (size_t i = 0; i < COUNT_OF(reserved); i++)
		if (!strncasecmp(line, reserved[i], strlen(reserved[i])))
			return error_of_kind(err, ERROR_USAGE, "--header %.*s would change the data: leave it out",
					     (int)strcspn(line, ":"), line);
	return true;
}

bool remote_check_options(const struct source_options *options, struct error *err)
{
	struct digest digest;

	if (options->sha256 && !remote_parse_sha256(&digest, options->sha256))
		return error_of_kind(err, ERROR_USAGE, "--sha256 takes 64 hex digits, not \"%s\"", options->sha256);
	for (size_t i = 0; i < options->headers.count; i++)
		if (!check_header(options->headers.items[i], err))
			return false;
	return true;
}

bool remote_name_source(const struct source *source, struct error *err)
{
	return err->kind != ERROR_CANCELLED && !strstr(err->message, source->uri) && error_wrap(err, "%s", source->uri);
}

void remote_add_header(struct http_request *request, const char *line)
{
	AUTO_FREE char *name = string_copy(line);
	char *colon = strchr(name, ':');

	*colon = '\0';
	http_request_header(request, name, "%s", text_trim(colon + 1));
}

void remote_add_headers(struct http_request *request, const struct strings *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		remote_add_header(request, lines->items[i]);
}

bool remote_is_credential(const char *line)
{
	AUTO_FREE char *name = string_format(" %.*s ", (int)strcspn(line, ":"), line);

	return !strcasestr(" Accept Accept-Charset Accept-Language Cache-Control Pragma Referer User-Agent "
			   "x-amz-request-payer x-oss-request-payer ",
			   name);
}

char *remote_server_of(const char *text)
{
	AUTO_FREE char *shown = url_redact_path(text);
	SCOPED(url) url = { 0 };
	struct error ignored;

	return url_parse(&url, shown, &ignored) ? string_format("%s://%s", url.scheme, url.authority) : TAKE(shown);
}

bool remote_is_header_host(const char *header_host, const char *url)
{
	AUTO_FREE char *named = url_base(header_host);

	return strcmp(header_host, url) == 0 || url_same_origin(named, url);
}

static bool only_says_who_asks(const char *line)
{
	static const char *const endings[] = { "authorization:", "auth:",       "cookie:",    "user-agent:",
					       "token:",         "api-key:",    "api_key:",   "apikey:",
					       "access-key:",    "auth-key:",   "secret:",    "subscription-key:",
					       "password:",      "session-id:", "secret-key:" };
	AUTO_FREE char *name = string_copy_n(line, strcspn(line, ":") + 1);

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (strcasestr(name, endings[i]))
			return true;
	return false;
}

/* A sum, since the order of headers picks nothing. */
uint64_t remote_headers_hash(const struct strings *lines)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < lines->count; i++)
		if (!only_says_who_asks(lines->items[i]))
			sum += hash64(lines->items[i], strlen(lines->items[i]));
	return sum;
}

bool remote_etag_is_hash(const char *etag)
{
	return strspn(etag + (*etag == '"'), "0123456789abcdefABCDEF") >= 32;
}

/* Most ETags are made of a size and a time in seconds, and would miss another write in the same second. */
enum etag_trust remote_etag_trust(const char *etag, uint64_t size, time_t modified, time_t now)
{
	time_t age = (now < 0 ? time(NULL) : now) - modified;

	if (remote_etag_is_hash(etag) || modified < 0 || age >= SETTLED_SECONDS)
		return ETAG_TRUSTED;
	/* A large file's time follows its version, which must be the same in a later build. */
	return age >= 0 && size > FILE_TIME_BUFFER_LIMIT && size != SIZE_UNKNOWN ? ETAG_SETTLING : ETAG_UNTRUSTED;
}

bool remote_await_settling(struct error *err)
{
	return cancel_sleep(SETTLED_SECONDS, err);
}

uint64_t remote_version(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *evidence = string_vformat(format, arguments);

	va_end(arguments);
	uint64_t version = hash64(evidence, strlen(evidence));

	return version ? version : 1;
}

bool remote_check_empty_files(struct entry *const *entries, size_t count, entry_check *check, struct error *err)
{
	SCOPED(entries) empty = { 0 };

	for (size_t i = 0; i < count; i++)
		if (entries[i]->type == ENTRY_FILE && !entries[i]->size)
			LIST_PUSH(&empty, entries[i]);
	return !empty.count || source_check_each(empty.items, empty.count, CHECK_THREADS, check, err);
}

bool remote_reads_whole(const struct entry *entry, uint64_t offset, uint64_t length)
{
	return offset == 0 && length >= entry->size;
}
