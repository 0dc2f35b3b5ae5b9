#include "cell.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "databake/base/text.h"

/* Holds any one number or time. */
struct digits {
	char text[64];
	size_t size;
};

static void put_char(struct digits *digits, char c)
{
	digits->text[digits->size++] = c;
}

static void put_number(struct digits *digits, uint64_t value, unsigned min_width)
{
	unsigned width = 1;

	for (uint64_t rest = value; rest >= 10; rest /= 10)
		width++;
	width = MAX(width, min_width);
	for (unsigned i = width; i--; value /= 10)
		digits->text[digits->size + i] = (char)('0' + value % 10);
	digits->size += width;
}

static void put_signed(struct digits *digits, int64_t value, unsigned min_width)
{
	if (value < 0)
		put_char(digits, '-');
	put_number(digits, value < 0 ? -(uint64_t)value : (uint64_t)value, min_width);
}

void cell_add_integer(struct buffer *out, int64_t value)
{
	struct digits digits = { .size = 0 };

	put_signed(&digits, value, 1);
	buffer_add(out, digits.text, digits.size);
}

/*
 * Most values have a short decimal form, which this finds many times faster than printf and strtod would. Whole numbers
 * below 2^53 and these powers of ten are exact, so their quotient is the very double that a parser makes of the digits.
 */
static bool put_short_real(struct digits *digits, double size, bool single)
{
	uint64_t scale = 10;

	for (unsigned decimals = 1; decimals <= 18; decimals++, scale *= 10) {
		double scaled = size * (double)scale;

		if (scaled >= (single ? 1e10 : 9e15))
			break;
		int64_t whole = (int64_t)(scaled + 0.5);
		double back = (double)whole / (double)scale;

		if ((single ? (double)(float)back : back) == size) {
			put_number(digits, (uint64_t)whole / scale, 1);
			put_char(digits, '.');
			put_number(digits, (uint64_t)whole % scale, decimals);
			return true;
		}
	}
	return false;
}

void cell_add_real(struct buffer *out, double value, bool single)
{
	struct digits digits = { .size = 0 };
	double size = signbit(value) ? -value : value;

	if (signbit(value) && !isnan(value))
		buffer_add_char(out, '-');
	if (!isfinite(value)) {
		buffer_add_string(out, isnan(value) ? "NaN" : "Infinity");
	} else if (put_short_real(&digits, size, single)) {
		buffer_add(out, digits.text, digits.size);
	} else {
		snprintf(digits.text, sizeof(digits.text), "%.*g", single ? 9 : 17, size);
		buffer_add_string(out, digits.text);
		buffer_add_string(out, strpbrk(digits.text, ".e") ? "" : ".0");
	}
}

/* Some readers split lines at U+0085, U+2028 and U+2029 as well. Returns 0 for any other character. */
static unsigned line_break_at(const uint8_t *c, size_t length)
{
	if (length == 2 && c[0] == 0xC2 && c[1] == 0x85)
		return 0x85;
	return length == 3 && c[0] == 0xE2 && c[1] == 0x80 && (c[2] | 1) == 0xA9 ? 0x2000U + c[2] - 0x80 : 0;
}

static void add_json_escape(struct buffer *out, unsigned code)
{
	static const char plain[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	const char *found = code && code < 0x80 ? strchr(plain, (int)code) : NULL;
	char escape[sizeof("\\u0000")] = "\\u";

	if (found)
		escape[1] = letters[found - plain];
	else
		text_to_hex(escape + 2, (uint8_t[]){ (uint8_t)(code >> 8), (uint8_t)code }, 2);
	buffer_add_string(out, escape);
}

bool cell_add_json_text(struct buffer *out, const char *text, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t copied = 0;

	buffer_add_char(out, '"');
	for (size_t i = 0, length; i < size; i += length) {
		unsigned code = bytes[i];

		length = code < 0x80 ? 1 : text_utf8_length(text + i, size - i);
		if (!length)
			return false;
		if (length == 1 ? code >= ' ' && code != '"' && code != '\\'
				: !(code = line_break_at(bytes + i, length)))
			continue;
		buffer_add(out, text + copied, i - copied);
		add_json_escape(out, code);
		copied = i + length;
	}
	buffer_add(out, text + copied, size - copied);
	buffer_add_char(out, '"');
	return true;
}

bool cell_add_csv_text(struct buffer *out, const char *text, size_t size)
{
	size_t copied = 0;

	buffer_add_char(out, '"');
	for (size_t i = 0, length; i < size; i += length) {
		length = (uint8_t)text[i] < 0x80 ? 1 : text_utf8_length(text + i, size - i);
		if (!length)
			return false;
		/* The quote ends this run and starts the next, and so is doubled. */
		if (text[i] == '"') {
			buffer_add(out, text + copied, i + 1 - copied);
			copied = i;
		}
	}
	buffer_add(out, text + copied, size - copied);
	buffer_add_char(out, '"');
	return true;
}

void cell_add_base64(struct buffer *out, const void *data, size_t size)
{
	size_t encoded = (size + 2) / 3 * 4;
	uint8_t *space = buffer_extend(out, encoded + 2);

	EVP_EncodeBlock(space + 1, data, (int)size);
	space[0] = space[encoded + 1] = '"';
}

/* Years are counted from 1 March 2000, so that each leap day ends its year, its four years and its 400 years. */
static void put_date(struct digits *digits, int64_t days)
{
	static const uint8_t month_lengths[] = { 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29 };
	static const struct {
		uint32_t days, years, maximum;
	} spans[] = { { 36524, 100, 3 }, { 1461, 4, 24 }, { 365, 1, 3 } };
	uint32_t day, month = 0;
	int64_t year = 2000 + 400 * divide_down(days - 11017, 146097, &day);

	for (size_t i = 0; i < COUNT_OF(spans); i++) {
		uint32_t count = MIN(day / spans[i].days, spans[i].maximum);

		day -= count * spans[i].days;
		year += (int64_t)count * spans[i].years;
	}
	while (month < 11 && day >= month_lengths[month])
		day -= month_lengths[month++];
	year += month >= 10;
	if (year > 9999)
		put_char(digits, '+');
	put_signed(digits, year, 4);
	put_char(digits, '-');
	put_number(digits, (month + 2) % 12 + 1, 2);
	put_char(digits, '-');
	put_number(digits, day + 1, 2);
}

static void add_quoted(struct buffer *out, struct digits *digits)
{
	put_char(digits, '"');
	buffer_add(out, digits->text, digits->size);
}

void cell_add_date(struct buffer *out, int64_t days)
{
	struct digits digits = { "\"", 1 };

	put_date(&digits, days);
	add_quoted(out, &digits);
}

void cell_add_time(struct buffer *out, int64_t seconds, uint32_t fraction, unsigned digits, bool is_utc)
{
	struct digits time = { "\"", 1 };
	uint32_t of_day;

	put_date(&time, divide_down(seconds, 86400, &of_day));
	put_char(&time, 'T');
	put_number(&time, of_day / 3600, 2);
	put_char(&time, ':');
	put_number(&time, of_day / 60 % 60, 2);
	put_char(&time, ':');
	put_number(&time, of_day % 60, 2);
	put_char(&time, '.');
	put_number(&time, fraction, digits);
	if (is_utc)
		put_char(&time, 'Z');
	add_quoted(out, &time);
}

void cell_add_interval(struct buffer *out, int64_t seconds, uint32_t nanoseconds)
{
	struct digits digits = { "\"", 1 };
	bool borrows = seconds < 0 && nanoseconds;

	if (seconds < 0)
		put_char(&digits, '-');
	put_number(&digits, seconds < 0 ? -(uint64_t)seconds - borrows : (uint64_t)seconds, 1);
	put_char(&digits, '.');
	put_number(&digits, borrows ? NANOSECONDS - nanoseconds : nanoseconds, 9);
	add_quoted(out, &digits);
}
