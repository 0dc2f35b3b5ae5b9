/* Brace patterns, Content-Disposition, file names in URLs, and hub addresses. */
#include <stdint.h>
#include <string.h>

#include "../../src/source/common/names.h"
#include "../../src/source/http/identity.h"
#include "../../src/source/hub/url.h"
#include "databake/source/redact.h"
#include "databake/tree/path.h"

static void check_name(char *name, bool may_have_dirs)
{
	AUTO_FREE char *clean = string_copy(name);
	struct error err;

	if (name &&
	    (!*name || !path_clean(clean, &err) || strcmp(clean, name) != 0 || (!may_have_dirs && strchr(name, '/'))))
		abort();
	free(name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size),
		       *short_text = string_copy_n(text, MIN(size, 24));
	SCOPED(hub_url) address = { 0 };
	SCOPED(strings) expanded = { 0 };
	AUTO(environment) *environment = environment_open((const char *[]){ "HF_ENDPOINT=https://hub.test", NULL });
	struct error err;

	check_name(name_of_disposition(text), false);
	check_name(name_of_url(text, 1), false);
	check_name(name_of_url(text, 3), true);
	identity_is_temporary(text, short_text);
	identity_may_expire(text);
	free(source_redact(text));
	hub_url_parse(&address, text, environment, &err);
	if (braces_expand(short_text, &expanded, &err) && (!expanded.count || expanded.count > BRACES_LIMIT))
		abort();
	return 0;
}
