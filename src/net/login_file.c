#include "databake/net/login_file.h"

#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"

bool login_file_read(const char *path, struct buffer *out, size_t limit, struct error *err)
{
	size_t kept = 0;

	if (!file_read_text(path, out, limit, err)) {
		if (access(path, F_OK) != 0)
			err->kind = ERROR_MISSING;
		return false;
	}
	for (size_t i = 0; i < out->size; i++) {
		if (text_after(out->data + i, "\xc2\xa0"))
			out->data[++i] = ' ';
		out->data[kept++] = out->data[i];
	}
	buffer_truncate(out, kept);
	return true;
}
