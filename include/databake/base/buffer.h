/*
 * A buffer is a growing array of bytes, which it owns. It starts zeroed. Once anything is added, a NUL follows the last
 * byte. Nothing here can fail. Only one thread may use it at a time.
 */
#pragma once

#include <stddef.h>

#include "databake/base/memory.h"

struct buffer {
	char *data;
	size_t size, capacity;
};

/* Adds `size` zero bytes and returns a pointer to them, which is valid until the next addition. */
void *buffer_extend(struct buffer *buffer, size_t size) __attribute__((returns_nonnull));
/* Allocates space for this many more bytes at once. */
void buffer_reserve(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_string(struct buffer *buffer, const char *text);
void buffer_add_char(struct buffer *buffer, char c);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(struct buffer *buffer, size_t size);
/* The content as a string, "" when empty. */
const char *buffer_text(const struct buffer *buffer) __attribute__((returns_nonnull));
/* Hands the content to the caller, who frees it, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer) __attribute__((returns_nonnull));
void buffer_release(struct buffer *buffer);
