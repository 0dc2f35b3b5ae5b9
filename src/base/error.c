#include "databake/base/error.h"

#include <errno.h>
#include <string.h>

#include "databake/base/memory.h"

static void store_text(char *field, size_t size, const char *text)
{
	static const char gap[] = " ... ";
	size_t length = strlen(text);
	size_t head = size / 3, tail = size - head - sizeof(gap);

	if (length < size) {
		memcpy(field, text, length + 1);
		return;
	}
	memcpy(field, text, head);
	memcpy(field + head, gap, sizeof(gap) - 1);
	memcpy(field + head + sizeof(gap) - 1, text + length - tail, tail + 1);
}

static bool begin(struct error *err, enum error_kind kind, const char *text)
{
	err->kind = kind;
	err->errnum = 0;
	err->hint[0] = '\0';
	store_text(err->message, sizeof(err->message), text);
	return false;
}

#define FORMAT_INTO(text, format)                                                                                      \
	do {                                                                                                           \
		va_list arguments;                                                                                     \
		va_start(arguments, format);                                                                           \
		(text) = string_vformat(format, arguments);                                                            \
		va_end(arguments);                                                                                     \
	} while (0)

bool error_set(struct error *err, const char *format, ...)
{
	AUTO_FREE char *text = NULL;

	FORMAT_INTO(text, format);
	return begin(err, ERROR_FAILED, text);
}

bool error_of_kind(struct error *err, enum error_kind kind, const char *format, ...)
{
	AUTO_FREE char *text = NULL;

	FORMAT_INTO(text, format);
	return begin(err, kind, text);
}

bool error_errno(struct error *err, const char *format, ...)
{
	int errnum = errno;
	AUTO_FREE char *text = NULL;

	FORMAT_INTO(text, format);
	error_of_kind(err, errnum == ENOENT ? ERROR_MISSING : ERROR_FAILED, "%s: %s", text, strerror(errnum));
	err->errnum = errnum;
	if (errnum == ENOSPC || errnum == EDQUOT)
		error_hint(err, "free some space, or write to another disk");
	return false;
}

bool error_wrap(struct error *err, const char *format, ...)
{
	AUTO_FREE char *context = NULL, *text = NULL;

	FORMAT_INTO(context, format);
	text = string_format("%s: %s", context, err->message);
	store_text(err->message, sizeof(err->message), text);
	return false;
}

bool error_hint(struct error *err, const char *format, ...)
{
	AUTO_FREE char *text = NULL;

	FORMAT_INTO(text, format);
	store_text(err->hint, sizeof(err->hint), text);
	return false;
}
