#include "databake/source/redact.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/net/url.h"

static bool is_git_fragment(const char *fragment)
{
	for (; *fragment; fragment += strcspn(fragment + 1, "&") + 1)
		if (!text_after(fragment + 1, "ref=") && !text_after(fragment + 1, "path="))
			return false;
	return true;
}

char *source_redact(const char *from)
{
	const char *fragment = from + strcspn(from, "#");
	AUTO_FREE char *url = string_copy_n(from, is_git_fragment(fragment) ? strcspn(from, "#") : strlen(from));
	AUTO_FREE char *shown = NULL;

	/* In a recipe, a variable may stand for the scheme and host. */
	if (text_after(from, "${") && !strstr(from, "://"))
		shown = string_copy_n(url, strcspn(url, "?#;"));
	else
		shown = strstr(from, "://") ? url_redact(url) : string_copy(url);
	return string_format("%s%s", shown, from + strlen(url));
}

void error_redact(struct error *err, const char *typed)
{
	AUTO_FREE char *shown = strstr(typed, "://") ? source_redact(typed) : url_redact(typed);

	url_hide_in_error(err, typed, shown);
}
