#include "names.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/net/url.h"

#define GROUP_LIMIT 16
#define PATTERN_LIMIT 16384
#define EXPANDED_BYTES_LIMIT GiB
#define EXTENSION_MAX 11 /* safetensors */
#define DIGITS "0123456789"

struct group {
	const char *open, *close;
	uint64_t count;
	bool is_range;
	int64_t first, step;
	int width;
};

static bool parse_range(struct group *group)
{
	const char *from = group->open + 1;
	size_t from_digits = strspn(from, DIGITS);
	const char *to = text_after(from + from_digits, "..");
	size_t to_digits = to ? strspn(to, DIGITS) : 0;

	if (!from_digits || !to_digits || to + to_digits != group->close || MAX(from_digits, to_digits) > 18)
		return false;
	int64_t last = strtoll(to, NULL, 10);
	bool padded = (*from == '0' && from_digits > 1) || (*to == '0' && to_digits > 1);

	group->is_range = true;
	group->first = strtoll(from, NULL, 10);
	group->step = last < group->first ? -1 : 1;
	group->count = (uint64_t)((last - group->first) * group->step) + 1;
	group->width = padded ? (int)MAX(from_digits, to_digits) : 0;
	return true;
}

static bool next_group(const char *text, struct group *group)
{
	for (const char *open = text; (open = strchr(open, '{')); open++) {
		*group = (struct group){ .open = open, .close = open + 1 + strcspn(open + 1, "{}"), .count = 1 };
		if (*group->close != '}')
			continue;
		if (parse_range(group))
			return true;
		for (const char *c = open; c < group->close; c++)
			group->count += *c == ',';
		if (group->count > 1)
			return true;
	}
	return false;
}

static void expand(const char *rest, struct buffer *head, struct strings *out)
{
	struct group group;

	if (!next_group(rest, &group)) {
		LIST_PUSH(out, string_format("%s%s", buffer_text(head), rest));
		return;
	}
	buffer_add(head, rest, (size_t)(group.open - rest));
	size_t fixed = head->size;
	const char *word = group.open + 1;

	for (uint64_t i = 0; i < group.count; i++) {
		buffer_truncate(head, fixed);
		if (group.is_range) {
			buffer_format(head, "%0*" PRId64, group.width, group.first + (int64_t)i * group.step);
		} else {
			size_t length = strcspn(word, ",}");

			buffer_add(head, word, length);
			word += length + 1;
		}
		expand(group.close + 1, head, out);
	}
}

bool braces_expand(const char *pattern, struct strings *out, struct error *err)
{
	SCOPED(buffer) head = { 0 };
	size_t length = strlen(pattern);
	uint64_t total = 1;
	unsigned groups = 0;
	struct group group;

	if (length > PATTERN_LIMIT)
		return error_of_kind(err, ERROR_USAGE, "the URL is longer than %d bytes", PATTERN_LIMIT);
	for (const char *rest = pattern; next_group(rest, &group); rest = group.close + 1) {
		if (++groups > GROUP_LIMIT)
			return error_of_kind(err, ERROR_USAGE, "it has more than %d pairs of braces", GROUP_LIMIT);
		uint64_t maximum = MIN(BRACES_LIMIT, EXPANDED_BYTES_LIMIT / length);

		if (group.count > maximum / total) {
			error_of_kind(err, ERROR_USAGE, "its braces stand for more than %s URLs",
				      text_of_count(maximum).text);
			return error_hint(err, "check the range, or write the URLs into a file and use urls:FILE");
		}
		total *= group.count;
	}
	expand(pattern, &head, out);
	return true;
}

/* A server chooses these names, so none may steer where the file lands. */
static char *last_part(const char *name)
{
	for (const char *c = name; *c; c++)
		if (*c == '/' || *c == '\\')
			name = c + 1;
	return *name && strcmp(name, ".") && strcmp(name, "..") ? string_copy(name) : NULL;
}

/* Reads a token or a quoted string, and returns what follows it. */
static const char *parse_value(const char *text, struct buffer *out)
{
	if (*text != '"') {
		size_t length = strcspn(text, ";");

		buffer_add(out, text, length);
		while (out->size && strchr(" \t", out->data[out->size - 1]))
			buffer_truncate(out, out->size - 1);
		return text + length;
	}
	for (text++; *text && *text != '"'; text++) {
		/* Servers leave the backslashes of Windows paths unescaped. */
		if (*text == '\\' && (text[1] == '"' || text[1] == '\\'))
			text++;
		buffer_add_char(out, *text);
	}
	return text + strcspn(text, ";");
}

/* RFC 8187: CHARSET'LANGUAGE'PERCENT-ENCODED. */
static char *decode_extended(char *value)
{
	char *language = strchr(value, '\''), *encoded = language ? strchr(language + 1, '\'') : NULL;
	SCOPED(buffer) utf8 = { 0 };

	if (!encoded || !text_percent_decode(++encoded))
		return NULL;
	if (!strncasecmp(value, "UTF-8'", 6))
		return last_part(encoded);
	if (strncasecmp(value, "ISO-8859-1'", 11) != 0)
		return NULL;
	for (const unsigned char *c = (unsigned char *)encoded; *c; c++) {
		if (*c >= 0x80)
			buffer_add_char(&utf8, (char)(0xc0 | *c >> 6));
		buffer_add_char(&utf8, (char)(*c >= 0x80 ? 0x80 | (*c & 0x3f) : *c));
	}
	return last_part(buffer_text(&utf8));
}

char *name_of_disposition(const char *value)
{
	AUTO_FREE char *plain = NULL, *extended = NULL;

	while (value && *(value += strspn(value, "; \t"))) {
		const char *name = value;
		size_t length = strcspn(name, "=; \t");
		SCOPED(buffer) text = { 0 };

		value += length + strspn(name + length, " \t");
		if (*value != '=')
			continue;
		value = parse_value(value + 1 + strspn(value + 1, " \t"), &text);
		if (!plain && length == 8 && !strncasecmp(name, "filename", length))
			plain = last_part(buffer_text(&text));
		if (!extended && text.size && length == 9 && !strncasecmp(name, "filename*", length))
			extended = decode_extended(text.data);
	}
	char *name = extended ? TAKE(extended) : TAKE(plain), *query = name ? strchr(name, '?') : NULL;

	/* Some servers name the file after the URL that was asked, with its query. */
	if (query && strchr(query, '=')) {
		AUTO_FREE char *whole = name;

		*query = '\0';
		return last_part(whole);
	}
	return name;
}

bool name_has_extension(const char *name, const char *extensions)
{
	const char *dot = strrchr(name, '.');
	AUTO_FREE char *wanted = dot ? string_format("%s.", dot) : NULL;

	return wanted && strcasestr(extensions, wanted);
}

bool name_ends_like_file(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot && dot[1] && strlen(dot + 1) <= EXTENSION_MAX;
}

/* In data.csv;jsessionid=1 the semicolon starts parameters, which may be secret. In a;b.csv it does not. */
static char *without_parameters(const char *segment, size_t length)
{
	char *copy = string_copy_n(segment, length), *semicolon = strchr(copy, ';');

	if (semicolon && (strchr(semicolon, '=') || !name_ends_like_file(semicolon)))
		*semicolon = '\0';
	return copy;
}

char *name_of_url(const char *url, unsigned parts)
{
	const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
	const char *path = host + strcspn(host, "/?#"), *end = path + url_path_length(path, strcspn(path, "?#")),
		   *start = end;
	SCOPED(buffer) name = { 0 };

	while (parts && start > path)
		parts -= *--start == '/';
	while (start < end) {
		start++;
		size_t length = MIN(strcspn(start, "/"), (size_t)(end - start));
		AUTO_FREE char *raw = without_parameters(start, length), *decoded = string_copy(raw);
		AUTO_FREE char *part = last_part(text_percent_decode(decoded) ? decoded : raw);

		start += length;
		if (!part && start == end)
			return NULL;
		if (part)
			buffer_format(&name, "%s%s", name.size ? "/" : "", part);
	}
	return name.size ? buffer_take(&name) : NULL;
}
