/* Results, on stdout. */
#include <errno.h>
#include <stdio.h>

#include "databake/base/text.h"
#include "frame.h"

void print_json(const json_t *value)
{
	/* ASCII keeps the control characters that JSON allows from acting on a terminal. */
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
	putchar('\n');
}

void print_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

bool print_flush(struct error *err)
{
	errno = EIO;
	return (fflush(stdout) == 0 && !ferror(stdout)) || error_errno(err, "write to stdout");
}

void print_element(const json_t *value, size_t index)
{
	AUTO_FREE char *text = json_dumps(value, JSON_ENSURE_ASCII);

	printf("%s\n  %s", index ? "," : "[", text);
}

void print_array_end(size_t count)
{
	fputs(count ? "\n]\n" : "[]\n", stdout);
}
