/* UTF-8, UTF-16, hex and percent encoding. */
#include <string.h>

#include "databake/base/text.h"

size_t text_utf8_length(const char *text, size_t available)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	size_t length;
	uint32_t code;

	if (!available || bytes[0] < 0x80)
		return available > 0;
	if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
		return 0;
	length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
	code = bytes[0] & (0x7FU >> length);
	for (size_t i = 1; i < length; i++) {
		if (i >= available || (bytes[i] & 0xC0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3F);
	}
	return code >= least[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

bool text_is_utf8(const char *text)
{
	while (*text) {
		size_t length = text_utf8_length(text, 4);

		if (!length)
			return false;
		text += length;
	}
	return true;
}

/* C0 and C1 controls, and the marks that reorder text on a screen. */
static bool is_control(const uint8_t *c, size_t length)
{
	if (length == 1)
		return c[0] < 0x20 || c[0] == 0x7F;
	if (length == 2)
		return c[0] == 0xC2 && c[1] < 0xA0;
	return length == 3 && c[0] == 0xE2 &&
	       ((c[1] == 0x80 && c[2] >= 0xA8 && c[2] <= 0xAE) || (c[1] == 0x81 && c[2] >= 0xA6 && c[2] <= 0xA9));
}

void text_add_printable(struct buffer *out, const char *text)
{
	while (*text) {
		size_t length = text_utf8_length(text, 4);

		if (length && !is_control((const uint8_t *)text, length)) {
			buffer_add(out, text, length);
			text += length;
		} else if (*text == '\n' || *text == '\t') {
			buffer_add_string(out, *text++ == '\n' ? "\\n" : "\\t");
		} else {
			buffer_format(out, "\\x%02x", (uint8_t)*text++);
		}
	}
}

void text_add_percent_encoded(struct buffer *out, const char *text, const char *keep)
{
	for (; *text; text++) {
		char c = *text, lower = (char)(c | 0x20);

		if ((lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || strchr("-._~", c) ||
		    (keep && strchr(keep, c)))
			buffer_add_char(out, c);
		else
			buffer_format(out, "%%%02X", (uint8_t)c);
	}
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static int hex_byte(const char *digits)
{
	int high = hex_digit(digits[0]), low = high < 0 ? -1 : hex_digit(digits[1]);

	return low < 0 ? -1 : high * 16 + low;
}

bool text_percent_decode(char *text)
{
	char *out = text;

	while (*text) {
		int byte = *text == '%' ? hex_byte(text + 1) : (uint8_t)*text;

		if (byte <= 0)
			return false;
		text += *text == '%' ? 3 : 1;
		*out++ = (char)byte;
	}
	*out = '\0';
	return true;
}

void text_to_hex(char *out, const void *data, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *bytes = data;

	for (size_t i = 0; i < size; i++) {
		*out++ = digits[bytes[i] >> 4];
		*out++ = digits[bytes[i] & 15];
	}
	*out = '\0';
}

bool text_from_hex(void *out, size_t size, const char *hex)
{
	uint8_t *bytes = out;

	for (size_t i = 0; i < size; i++, hex += 2) {
		int byte = hex_byte(hex);

		if (byte < 0)
			return false;
		bytes[i] = (uint8_t)byte;
	}
	return !*hex;
}

static void add_utf8(struct buffer *out, uint32_t code)
{
	static const uint8_t lead[] = { 0, 0xC0, 0xE0, 0xF0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	buffer_add_char(out, (char)(lead[more] | code >> (6 * more)));
	while (more--)
		buffer_add_char(out, (char)(0x80 | ((code >> (6 * more)) & 0x3F)));
}

static bool decode_utf16(struct buffer *content, bool big_endian)
{
	const uint8_t *bytes = (const uint8_t *)content->data;
	SCOPED(buffer) out = { 0 };
	uint32_t high = 0;

	for (size_t i = 0; i + 1 < content->size; i += 2) {
		uint32_t unit = (uint32_t)bytes[i + !big_endian] << 8 | bytes[i + big_endian];

		if ((unit >> 10 == 0x37) != (high != 0))
			return false;
		if (unit >> 10 == 0x36) {
			high = unit;
			continue;
		}
		add_utf8(&out, high ? 0x10000 + ((high & 0x3FF) << 10 | (unit & 0x3FF)) : unit);
		high = 0;
	}
	if (high || content->size % 2)
		return false;
	buffer_truncate(content, 0);
	buffer_add(content, out.data, out.size);
	return true;
}

bool text_decode_file(struct buffer *content, struct error *err)
{
	struct text_encoding ignored;

	return text_decode(content, &ignored, err);
}

bool text_decode(struct buffer *content, struct text_encoding *encoding, struct error *err)
{
	const uint8_t *bytes = (const uint8_t *)content->data;

	*encoding = (struct text_encoding){ 0 };
	if (content->size >= 2) {
		bool big = (bytes[0] == 0xFE && bytes[1] == 0xFF) || (!bytes[0] && bytes[1]);
		bool little = (bytes[0] == 0xFF && bytes[1] == 0xFE) || (bytes[0] && !bytes[1]);

		*encoding = (struct text_encoding){ .utf16 = big || little, .big_endian = big };
		if (encoding->utf16 && !decode_utf16(content, big)) {
			error_set(err, "it starts like UTF-16 text but is not");
			return error_hint(err, "save it as UTF-8");
		}
	}
	buffer_add(content, "", 0);
	while (text_after(content->data + 3 * encoding->marks, BYTE_ORDER_MARK))
		encoding->marks++;
	memmove(content->data, content->data + 3 * encoding->marks, content->size - 3 * encoding->marks);
	buffer_truncate(content, content->size - 3 * encoding->marks);
	/* DOS ends a text with Ctrl-Z. */
	encoding->dos_end = content->size && content->data[content->size - 1] == 0x1A;
	if (encoding->dos_end)
		buffer_truncate(content, content->size - 1);
	if (memchr(content->data, 0, content->size)) {
		error_set(err, "it is not a text file");
		return error_hint(err, "save it as plain UTF-8 text");
	}
	return true;
}

uint32_t text_utf8_code(const char *text, size_t length)
{
	const uint8_t *bytes = (const uint8_t *)text;
	uint32_t code = length == 1 ? bytes[0] : bytes[0] & (0x7FU >> length);

	for (size_t i = 1; i < length; i++)
		code = code << 6 | (bytes[i] & 0x3F);
	return code;
}

static void add_utf16_unit(struct buffer *out, uint32_t unit, bool big_endian)
{
	buffer_add_char(out, (char)(big_endian ? unit >> 8 : unit));
	buffer_add_char(out, (char)(big_endian ? unit : unit >> 8));
}

static void add_encoded(struct buffer *out, const char *text, const struct text_encoding *encoding)
{
	if (!encoding->utf16) {
		buffer_add_string(out, text);
		return;
	}
	for (size_t length; (length = *text ? text_utf8_length(text, 4) : 0); text += length) {
		uint32_t code = text_utf8_code(text, length);

		if (code > 0xFFFF)
			add_utf16_unit(out, 0xD800 | (code - 0x10000) >> 10, encoding->big_endian);
		add_utf16_unit(out, code > 0xFFFF ? 0xDC00 | (code & 0x3FF) : code, encoding->big_endian);
	}
}

void text_encode(struct buffer *out, const char *text, const struct text_encoding *encoding)
{
	for (size_t i = 0; i < encoding->marks; i++)
		add_encoded(out, BYTE_ORDER_MARK, encoding);
	add_encoded(out, text, encoding);
	add_encoded(out, encoding->dos_end ? "\x1A" : "", encoding);
}
