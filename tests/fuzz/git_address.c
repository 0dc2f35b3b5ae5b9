/* The first line is a SOURCE, and the rest the address of one of its submodules. */
#include <stdint.h>
#include <string.h>

#include "../../src/source/git/url.h"
#include "../../src/source/kinds.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	char *submodule = text, *from = strsep(&submodule, "\n");
	SCOPED(git_url) address = { 0 };
	SCOPED(git_location) location = { 0 };
	struct error err;

	if (!git_is_url(from) || !git_url_parse(&address, from, &err))
		return 0;
	free(git_url_format(&address));

	AUTO_FREE char *url = submodule ? git_url_of_submodule(address.url, submodule, &err) : NULL;

	if (!url || !git_location_parse(&location, url, &err))
		return 0;
	if (location.protocol == PROTOCOL_LOCAL && !git_url_is_local(address.url))
		abort();
	if (location.protocol == PROTOCOL_SSH && (*location.host == '-' || (location.user && *location.user == '-')))
		abort();
	return 0;
}
