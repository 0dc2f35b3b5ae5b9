#include <string.h>

#include "databake/oci/reference.h"

/* A registry's name that parses must read back as itself. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	AUTO_FREE char *written = NULL;
	SCOPED(reference) first = { 0 };
	SCOPED(reference) second = { 0 };
	struct error err;

	free(reference_parse_host(text, &err));
	if (!reference_parse(&first, text, &err) || first.layout || !strpbrk(first.host, ".:"))
		return 0;
	written = reference_format(&first, first.tag, first.pinned ? &first.digest : NULL);
	if (strncmp(written, "oci:", 4) != 0 &&
	    (!reference_parse(&second, written, &err) || !reference_same_store(&first, &second)))
		abort();
	return 0;
}
