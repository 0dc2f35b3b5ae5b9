/* Reading and writing text, the same in every locale. */
#pragma once

#include <stdint.h>

#include "databake/base/buffer.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* What follows `prefix`, or NULL when `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Cuts blanks, tabs, CR and LF off both ends, in place. */
char *text_trim(char *text);
/* Returns the next line of *cursor, cut off in place without its LF, CRLF or CR; NULL at the end. */
char *text_next_line(char **cursor);

/* Decimal digits and nothing else. */
bool text_to_u64(const char *text, uint64_t *value);
/* "500M", "2GiB", "1.5 GB": K, M, G and T count in thousands, Ki, Mi, Gi and Ti in 1024s. */
bool text_to_size(const char *text, uint64_t *bytes);
/* "90", "90s", "30m", "1h30m" or "2d". */
bool text_to_seconds(const char *text, uint64_t *seconds);

/* Returned by value, for use as printf("%s", text_of_size(n).text). */
struct short_text {
	char text[32];
};
struct short_text text_of_size(uint64_t bytes);  /* "1.5 GB" */
struct short_text text_of_count(uint64_t count); /* "70,000" */
/* "s" unless the count is 1. */
const char *text_plural(uint64_t count);

/* The length of the UTF-8 character at `text`, or 0 when it is not valid. */
size_t text_utf8_length(const char *text, size_t available);
uint32_t text_utf8_code(const char *text, size_t length); /* of such a character */
bool text_is_utf8(const char *text);
/* Adds `text` with control characters and bytes that are not UTF-8 written as \n, \t or \xNN: safe on a terminal. */
void text_add_printable(struct buffer *out, const char *text);

/* Adds `text` with every byte but letters, digits, "-._~" and those in `keep` written as %XX. */
void text_add_percent_encoded(struct buffer *out, const char *text, const char *keep);
/* Decodes in place. False for a malformed escape or %00. */
bool text_percent_decode(char *text);

/* Writes 2 * size lower-case digits and a NUL. */
void text_to_hex(char *out, const void *data, size_t size);
/* Reads exactly 2 * size digits of either case, which must end the text. */
bool text_from_hex(void *out, size_t size, const char *hex);

/* The word of a NULL-ended list that `typed` most likely meant, or NULL when none is near. */
const char *text_nearest(const char *typed, const char *const *words);

/* Turns a text file as people save it (UTF-8 with a BOM, UTF-16 with or without one) into plain UTF-8, in place. */
bool text_decode_file(struct buffer *content, struct error *err);

/* How a text file was saved. */
struct text_encoding {
	bool utf16, big_endian;
	size_t marks; /* of byte order */
	bool dos_end;
};
/* As text_decode_file(), for a file that is to be saved again the same way by text_encode(). */
bool text_decode(struct buffer *content, struct text_encoding *encoding, struct error *err);
void text_encode(struct buffer *out, const char *text, const struct text_encoding *encoding);
