/* UTF-8 characters, hex and percent encoding. */
#include <string.h>

#include "databake/base/text.h"

size_t text_utf8_length(const char *text, size_t available)
{
	static const uint32_t min_code[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	size_t length;
	uint32_t code;

	if (!available || bytes[0] < 0x80)
		return available > 0;
	if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
		return 0;
	length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
	for (size_t i = 1; i < length; i++)
		if (i >= available || (bytes[i] & 0xC0) != 0x80)
			return 0;
	code = text_utf8_code(text, length);
	return code >= min_code[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

uint32_t text_utf8_code(const char *text, size_t length)
{
	const uint8_t *bytes = (const uint8_t *)text;
	uint32_t code = length == 1 ? bytes[0] : bytes[0] & (0x7FU >> length);

	for (size_t i = 1; i < length; i++)
		code = code << 6 | (bytes[i] & 0x3F);
	return code;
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
