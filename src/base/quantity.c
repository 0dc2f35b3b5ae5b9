/* Numbers, sizes and durations, read and written. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"

#define DIGITS "0123456789"

static bool digits_to_u64(const char *digits, size_t count, uint64_t *value)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		if (__builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, digits[i] - '0', &sum))
			return false;
	if (count)
		*value = sum;
	return count > 0;
}

bool text_to_u64(const char *text, uint64_t *value)
{
	size_t count = strspn(text, DIGITS);

	return !text[count] && digits_to_u64(text, count, value);
}

/* 0 for an unknown unit. */
static uint64_t unit_factor(const char *unit)
{
	static const char letters[] = "kmgt";
	const char *letter = *unit ? strchr(letters, *unit | 0x20) : NULL;
	uint64_t factor = 1;

	if (letter) {
		bool binary = (*++unit | 0x20) == 'i';

		unit += binary;
		for (ptrdiff_t i = 0; i <= letter - letters; i++)
			factor *= binary ? 1024 : 1000;
	}
	return !*unit || strcasecmp(unit, "b") == 0 ? factor : 0;
}

bool text_to_size(const char *text, uint64_t *bytes)
{
	size_t whole_digits = strspn(text, DIGITS), fraction_digits = 0;
	const char *rest = text + whole_digits;
	uint64_t whole, fraction = 0, scale = 1, factor;

	if (*rest == '.') {
		fraction_digits = strspn(++rest, DIGITS);
		if (fraction_digits > 6 || !digits_to_u64(rest, fraction_digits, &fraction))
			return false;
		rest += fraction_digits;
	}
	while (fraction_digits--)
		scale *= 10;
	factor = unit_factor(rest + strspn(rest, " "));
	if (!factor || (factor == 1 && fraction) || !digits_to_u64(text, whole_digits, &whole))
		return false;
	return !__builtin_mul_overflow(whole, factor, bytes) &&
	       !__builtin_add_overflow(*bytes, fraction * factor / scale, bytes);
}

bool text_to_seconds(const char *text, uint64_t *seconds)
{
	static const char units[] = "dhms";
	static const unsigned lengths[] = { 86400, 3600, 60, 1 };

	if (text_to_u64(text, seconds))
		return true;
	*seconds = 0;
	for (const char *allowed = units, *rest = text; *rest;) {
		size_t digits = strspn(rest, DIGITS);
		const char *unit = digits && digits < 10 && rest[digits] ? strchr(allowed, rest[digits]) : NULL;

		if (!unit)
			return false;
		*seconds += strtoull(rest, NULL, 10) * lengths[unit - units];
		allowed = unit + 1;
		rest += digits + 1;
	}
	return *text != '\0';
}

struct short_text text_of_size(uint64_t bytes)
{
	static const char units[] = "kMGTPE";
	struct short_text result;
	uint64_t tenths = bytes / 100;
	size_t unit = 0;

	if (bytes < 1000) {
		snprintf(result.text, sizeof(result.text), "%" PRIu64 " B", bytes);
		return result;
	}
	for (tenths += bytes % 100 >= 50; tenths >= 10000; unit++)
		tenths = (tenths + 500) / 1000;
	snprintf(result.text, sizeof(result.text), "%" PRIu64 ".%u %cB", tenths / 10, (unsigned)(tenths % 10),
		 units[unit]);
	return result;
}

struct short_text text_of_count(uint64_t count)
{
	struct short_text result = { { 0 } };
	char digits[24], *out = result.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return result;
}

const char *text_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

time_t text_to_time(const char *text)
{
	struct tm parts = { 0 }, zone = { 0 };
	const char *rest = text ? strptime(text, "%Y-%m-%d", &parts) : NULL;

	if (!rest || !*rest || !strchr("Tt ", *rest) || !(rest = strptime(rest + 1, "%H:%M:%S", &parts)))
		return 0;
	rest += strspn(rest, ".0123456789");
	if ((*rest == '+' || *rest == '-') && !strptime(rest, "%z", &zone))
		return 0;
	return timegm(&parts) - zone.tm_gmtoff;
}
