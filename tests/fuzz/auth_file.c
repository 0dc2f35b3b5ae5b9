#include "../../oci/auth_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) content = { 0 };
	SCOPED(credentials) credentials = { 0 };
	AUTO_JSON json_t *file = NULL;
	struct error err;

	buffer_add(&content, data, size);
	if (!(file = auth_file_parse(buffer_text(&content), &err)))
		return 0;
	auth_file_helper(file, "h");
	auth_file_find(file, "h", "a/b", &credentials, &err);
	auth_file_add(file, "h", NULL);
	if (!auth_file_remove(file, "h"))
		abort();
	return 0;
}
