/* Turns the bytes of a text file into UTF-8, and back. */
#include <iconv.h>
#include <string.h>

#include "databake/base/text.h"

#define CTRL_Z "\x1A"

/* The last row matches any file. */
static const struct text_encoding encodings[] = {
	{ "\xFF\xFE", "UTF-16LE" },
	{ "\xFE\xFF", "UTF-16BE" },
	{ BYTE_ORDER_MARK, NULL },
	{ "", NULL },
};

/* After a failure, `out` holds what came before the bad character. */
static bool convert(struct buffer *out, const char *to, const char *from, const char *data, size_t size,
		    struct error *err)
{
	iconv_t converter = iconv_open(to, from);

	if ((intptr_t)converter == -1) {
		error_set(err, "iconv cannot convert %s to %s on this system", from, to);
		return error_hint(err, "save it as UTF-8");
	}
	/* Between UTF-8 and UTF-16, a text at most doubles in size. */
	size_t space = 2 * size;
	char *input = (char *)data, *output = buffer_extend(out, space);
	bool converted = iconv(converter, &input, &size, &output, &space) != (size_t)-1;

	iconv_close(converter);
	buffer_truncate(out, out->size - space);
	if (converted)
		return true;
	error_set(err, "it is not valid %s", from);
	return error_hint(err, "save it as UTF-8");
}

/* Left in the text, any of these would silently change the name or pattern beside it. */
static bool check_plain_text(const struct buffer *content, struct error *err)
{
	const char *text = buffer_text(content);

	if (strlen(text) < content->size) {
		error_set(err, "it is not a text file: it holds NUL bytes");
		return error_hint(err, "save it as UTF-8; UTF-16 is read only with a byte order mark");
	}
	if (strstr(text, CTRL_Z)) {
		error_set(err, "it holds a Ctrl-Z character (0x1A), which DOS tools put at the end of a file");
		return error_hint(err, "delete that character");
	}
	if (text_after(text, BYTE_ORDER_MARK)) {
		error_set(err, "it starts with more than one byte order mark");
		return error_hint(err, "save it as UTF-8 without one");
	}
	return true;
}

bool text_decode(struct buffer *content, struct text_encoding *encoding, struct error *err)
{
	const struct text_encoding *found = encodings;

	buffer_add(content, "", 0);
	while (!text_after(content->data, found->mark))
		found++;
	*encoding = *found;
	size_t mark_size = strlen(found->mark), size = content->size - mark_size;

	if (found->charset) {
		AUTO_FREE char *bytes = buffer_take(content);

		if (!convert(content, "UTF-8", found->charset, bytes + mark_size, size, err))
			return false;
	} else {
		memmove(content->data, content->data + mark_size, size);
		buffer_truncate(content, size);
	}
	return check_plain_text(content, err);
}

bool text_decode_file(struct buffer *content, struct error *err)
{
	struct text_encoding ignored;

	return text_decode(content, &ignored, err);
}

bool text_encode(struct buffer *out, const char *text, const struct text_encoding *encoding, struct error *err)
{
	buffer_add_string(out, encoding->mark);
	if (encoding->charset)
		return convert(out, encoding->charset, "UTF-8", text, strlen(text), err);
	buffer_add_string(out, text);
	return true;
}
