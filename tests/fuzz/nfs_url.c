#include <stdint.h>
#include <string.h>

#include "../../src/source/nfs/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *rest = string_copy_n((const char *)data, size);
	AUTO_FREE char *text = string_format("nfs://%s", rest);
	SCOPED(nfs_address) address = { 0 };
	struct error err;

	if (nfs_address_parse(&address, text, &err) && (!*address.host || strstr(address.path, "/../")))
		abort();
	return 0;
}
