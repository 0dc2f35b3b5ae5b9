#include "databake/base/buffer.h"

#include <string.h>

void buffer_reserve(struct buffer *buffer, size_t size)
{
	if (buffer->data && size < buffer->capacity - buffer->size)
		return;
	buffer->capacity = MAX(buffer->size + size + 1, buffer->capacity + buffer->capacity / 2 + 64);
	buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
	buffer->data[buffer->size] = '\0';
}

static char *append_space(struct buffer *buffer, size_t size)
{
	size_t start = buffer->size;

	buffer_reserve(buffer, size);
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
	return buffer->data + start;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
	return memset(append_space(buffer, size), 0, size);
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	char *space = append_space(buffer, size);

	if (size)
		memcpy(space, data, size);
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_add_char(struct buffer *buffer, char c)
{
	*append_space(buffer, 1) = c;
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = string_vformat(format, arguments);
	va_end(arguments);
	buffer_add_string(buffer, text);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
	if (size < buffer->size) {
		buffer->size = size;
		buffer->data[size] = '\0';
	}
}

const char *buffer_text(const struct buffer *buffer)
{
	return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
	char *data = buffer->data ? buffer->data : memory_zeroed(1, 1);

	*buffer = (struct buffer){ 0 };
	return data;
}

void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}
