#include <stdint.h>
#include <string.h>

#include "../../src/source/nfs/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *rest = string_copy_n((const char *)data, size);
	AUTO_FREE char *text = string_format("nfs://%s", rest);
	SCOPED(share_url) url = { 0 };
	struct error err;

	if (share_url_parse(&url, text, &err) && (!*url.host || strstr(url.path, "/../")))
		abort();
	return 0;
}
