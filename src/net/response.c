/* What a response's head says. */
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "net.h"

#define QUOTE_LIMIT 300
/* A refusal often repeats the request. Shorter values would match ordinary words, of which an API's query has many. */
#define SECRET_MIN 4
#define API_SECRET_MIN 12

static const char *value_of(const char *header, const char *name)
{
	size_t length = strlen(name);

	if (strncasecmp(header, name, length) != 0 || header[length] != ':')
		return NULL;
	return header + length + 1 + strspn(header + length + 1, " \t");
}

const char *http_header(const struct http_response *response, const char *name)
{
	const char *value = NULL;

	for (size_t i = 0; i < response->headers.count && !value; i++)
		value = value_of(response->headers.items[i], name);
	return value;
}

char *http_header_list(const struct http_response *response, const char *name)
{
	SCOPED(buffer) list = { 0 };

	for (size_t i = 0; i < response->headers.count; i++) {
		const char *value = value_of(response->headers.items[i], name);

		if (value)
			buffer_format(&list, "%s%s", list.size ? ", " : "", value);
	}
	return list.size ? buffer_take(&list) : NULL;
}

time_t http_header_time(const struct http_response *response, const char *name)
{
	const char *value = http_header(response, name);

	return value ? curl_getdate(value, NULL) : -1;
}

bool http_same_validator(const char *a, const char *b)
{
	size_t length;

	a += text_after(a, "W/") ? 2 : 0;
	b += text_after(b, "W/") ? 2 : 0;
	a += *a == '"';
	b += *b == '"';
	length = strcspn(a, "\"");
	return length == strcspn(b, "\"") && memcmp(a, b, length) == 0;
}

const char *response_parse(struct http_response *response, char *text)
{
	char *end = strstr(text, "\r\n\r\n"), *line;

	if (!end || !text_after(text, "HTTP/1.") || end - text < (ptrdiff_t)strlen("HTTP/1.1 200"))
		return NULL;
	*end = '\0';
	response->status = (int)strtol(text_next_line(&text) + strlen("HTTP/1.1"), NULL, 10);
	while ((line = text_next_line(&text)))
		strings_add(&response->headers, text_trim(line));
	return end + strlen("\r\n\r\n");
}

bool content_range_parse(struct content_range *range, const char *text)
{
	char first[96], *last, *total;

	*range = (struct content_range){ SIZE_UNKNOWN, SIZE_UNKNOWN, SIZE_UNKNOWN };
	if (!text || strncasecmp(text, "bytes", 5) != 0 || strlen(text) >= sizeof(first))
		return false;
	text += 5 + strspn(text + 5, " =");
	memcpy(first, text, strlen(text) + 1);
	if (!(total = strchr(first, '/')))
		return false;
	*total++ = '\0';
	if (strcmp(total, "*") != 0 && !text_to_u64(total, &range->total))
		return false;
	if (!(last = strchr(first, '-')))
		return strcmp(first, "*") == 0;
	*last++ = '\0';
	return text_to_u64(first, &range->first) && text_to_u64(last, &range->last) && range->first <= range->last &&
	       range->last < range->total;
}

uint64_t http_total_size(const struct http_response *response)
{
	struct content_range range;

	if (response->status != 206 && response->status != 416)
		return response->length;
	return content_range_parse(&range, http_header(response, "Content-Range")) ? range.total : SIZE_UNKNOWN;
}

bool http_status_is_transient(int status)
{
	return status == 408 || status == 425 || status == 429 ||
	       (status >= 500 && status != 501 && status != 505 && status != 507 && status != 509 && status != 511);
}

static const char *status_name(int status)
{
	static const struct {
		int status;
		const char *name;
	} names[] = {
		{ 400, " Bad Request" },        { 401, " Unauthorized" },
		{ 403, " Forbidden" },          { 404, " Not Found" },
		{ 405, " Method Not Allowed" }, { 407, " Proxy Authentication Required" },
		{ 408, " Request Timeout" },    { 410, " Gone" },
		{ 411, " Length Required" },    { 412, " Precondition Failed" },
		{ 413, " Content Too Large" },  { 416, " Range Not Satisfiable" },
		{ 429, " Too Many Requests" },  { 500, " Internal Server Error" },
		{ 502, " Bad Gateway" },        { 503, " Service Unavailable" },
		{ 504, " Gateway Timeout" },    { 507, " Insufficient Storage" },
	};

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (names[i].status == status)
			return names[i].name;
	return "";
}

/* The start of a body, as one line. */
static char *quote_of(struct http_response *response)
{
	const char *body = http_text(response);
	SCOPED(buffer) quote = { 0 };

	body += strspn(body, " \t\r\n");
	if (*body == '<' || !text_is_utf8(body))
		return string_copy("");
	AUTO_FREE char *clean = secrets_hide(&response->secrets, body, SECRET_MIN);

	for (const char *text = clean; *text && quote.size < QUOTE_LIMIT;) {
		size_t word = strcspn(text, " \t\r\n"), kept = strcspn(text, "? \t\r\n");

		buffer_format(&quote, "%s%.*s", quote.size ? " " : "", (int)MIN(kept, QUOTE_LIMIT), text);
		text += word + strspn(text + word, " \t\r\n");
	}
	return buffer_take(&quote);
}

bool http_status_error(struct http_response *response, const char *words, struct error *err)
{
	AUTO_FREE char *quote = words ? secrets_hide(&response->secrets, words, API_SECRET_MIN) : quote_of(response);
	int status = response->status;
	enum error_kind kind = http_status_is_transient(status) ? ERROR_TRANSIENT : ERROR_FAILED;

	if (status == 404 || status == 410)
		kind = ERROR_MISSING;
	return error_of_kind(err, kind, "%s: %d%s%s%s", response->shown, status, status_name(status),
			     *quote ? ": " : "", quote);
}
