/*
 * These functions write a table's values as text. Images hold the result, so it must not change. Any thread may call.
 */
#pragma once

#include <stdint.h>

#include "databake/base/buffer.h"

#define NANOSECONDS 1000000000

void cell_add_integer(struct buffer *out, int64_t value);
/* Digits that read back as the same double or, with `single`, float; always with a point or an exponent. */
void cell_add_real(struct buffer *out, double value, bool single);

/* These add the quotes too. They return false when the text is not UTF-8, and what they added is then of no use. */
bool cell_add_json_text(struct buffer *out, const char *text, size_t size);
bool cell_add_csv_text(struct buffer *out, const char *text, size_t size);
void cell_add_base64(struct buffer *out, const void *data, size_t size);

/* Quoted ISO 8601, from a count since 1970. The days are within 2^48 of it, and a fraction has `digits` digits. */
void cell_add_date(struct buffer *out, int64_t days);
void cell_add_time(struct buffer *out, int64_t seconds, uint32_t fraction, unsigned digits, bool is_utc);
/* Quoted seconds with nine decimals. The nanoseconds, less than a second, count forwards. */
void cell_add_interval(struct buffer *out, int64_t seconds, uint32_t nanoseconds);

/* Rounds down, and leaves a remainder that is not negative. */
static inline int64_t divide_down(int64_t value, int64_t unit, uint32_t *remainder)
{
	int64_t rest = value % unit;

	*remainder = (uint32_t)(rest < 0 ? rest + unit : rest);
	return value / unit - (rest < 0);
}
