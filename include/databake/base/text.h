/*
 * Functions that read and write text: lines, numbers, sizes and encodings. None depends on the locale or keeps any
 * state, so any thread may call them. A pointer that one returns points into its argument, unless it is a constant.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#include "databake/base/buffer.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Returns what follows `prefix`, or NULL when `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Cuts spaces, tabs, CR and LF off both ends, in place. */
char *text_trim(char *text);
/* Returns the next line of *cursor, cut off in place without its LF, CRLF or CR. Returns NULL at the end. */
char *text_next_line(char **cursor);

/* Accepts decimal digits and nothing else. */
bool text_to_u64(const char *text, uint64_t *value);
/* Accepts "500M", "2GiB" or "1.5 GB". K, M, G and T are powers of 1000, and Ki, Mi, Gi and Ti powers of 1024. */
bool text_to_size(const char *text, uint64_t *bytes);
/* Accepts "90", "90s", "30m", "1h30m" or "2d". */
bool text_to_seconds(const char *text, uint64_t *seconds);
/* RFC 3339, as in 2026-01-31T12:00:00.000+01:00; UTC without a zone. 0 for NULL or anything else. */
time_t text_to_time(const char *text);

/* Returned by value, for use as printf("%s", text_of_size(n).text). */
struct short_text {
	char text[32];
};
struct short_text text_of_size(uint64_t bytes);  /* "1.5 GB" */
struct short_text text_of_count(uint64_t count); /* "70,000" */
/* Returns "s" unless the count is 1. */
const char *text_plural(uint64_t count);

/* Returns the length of the UTF-8 character at `text`, or 0 when it is not valid. */
size_t text_utf8_length(const char *text, size_t available);
/* Returns the code point of a valid character of that length. */
uint32_t text_utf8_code(const char *text, size_t length);
bool text_is_utf8(const char *text);
/* Adds `text` with control characters and bytes that are not UTF-8 written as \n, \t or \xNN: safe on a terminal. */
void text_add_printable(struct buffer *out, const char *text);

/* Adds `text` with every byte but letters, digits, "-._~" and those in `keep` written as %XX. */
void text_add_percent_encoded(struct buffer *out, const char *text, const char *keep);
/* Decodes in place. Fails for a malformed escape or %00. */
bool text_percent_decode(char *text);

/* Writes 2 * size lower-case digits and a NUL. */
void text_to_hex(char *out, const void *data, size_t size);
/* Reads exactly 2 * size digits of either case, which must end the text. */
bool text_from_hex(void *out, size_t size, const char *hex);

/* Fills an empty buffer. False unless the text, of less than 2 GiB, is standard base64 with its padding. */
bool base64_decode(struct buffer *out, const char *text);
void base64_add(struct buffer *out, const void *data, size_t size);

/* Returns the word of a NULL-terminated list that `typed` most likely meant, or NULL when none is near. */
const char *text_nearest(const char *typed, const char *const *words);

/*
 * Replaces the bytes of a text file with its text. The file is UTF-8 unless a byte order mark declares UTF-16, and the
 * mark is removed. UTF-8 is not validated, because a file name or password in it may be any bytes. Fails for invalid
 * UTF-16, a NUL, a Ctrl-Z or a second mark; `content` then holds as much as could be decoded.
 */
bool text_decode_file(struct buffer *content, struct error *err);

/* How a text file was saved. Both strings are static. */
struct text_encoding {
	const char *mark;    /* the byte order mark, or "" */
	const char *charset; /* iconv's name for it, or NULL for UTF-8 */
};
/* As text_decode_file(), for a file that text_encode() is to save again in the same way. */
bool text_decode(struct buffer *content, struct text_encoding *encoding, struct error *err);
bool text_encode(struct buffer *out, const char *text, const struct text_encoding *encoding, struct error *err);
