#include "slips.h"

#include <string.h>

#include "databake/base/text.h"

#define PUNCTUATION " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
#define OR_QUOTE "; if the value is meant as it is, put it in single quotes"
#define LIST_HINT "for several, write [a, b], or start a line for each with \"- \""

static bool starts_with_any(const char *text, const char *const *marks)
{
	while (*marks && !text_after(text, *marks))
		marks++;
	return *marks != NULL;
}

/* Whether some backslash in a glob comes before a character that is not in `escapable`. */
static bool escapes_other_than(const char *glob, const char *escapable)
{
	for (; (glob = strchr(glob, '\\')); glob += 2)
		if (!glob[1] || !strchr(escapable, glob[1]))
			return true;
	return false;
}

static struct slip slip_without_quotes(const char *text, enum value_use use)
{
	static const char *const quotes[] = { "“", "”", "„", "‘", "’", NULL };
	static const char *const dashes[] = { "-", "–", "—", "•", NULL };

	if (markup_has_odd_edge(text))
		return (struct slip){ "starts or ends with a no-break or invisible space", "delete it" OR_QUOTE };
	if (starts_with_any(text, quotes))
		return (struct slip){ "starts with a curly quote", "use straight ones" OR_QUOTE };
	if (use != VALUE_WORD && escapes_other_than(text, use == VALUE_GLOB ? "[]?" : ""))
		return (struct slip){ "holds a backslash", "write / between folders" OR_QUOTE };
	if (use == VALUE_GLOB && (strchr(text, ',') || strstr(text, "，")))
		return (struct slip){ "is one pattern with a comma in it", LIST_HINT OR_QUOTE };
	if (use == VALUE_GLOB && starts_with_any(text, dashes) && !text_after(text, "--"))
		return (struct slip){ "is one pattern that starts with a dash", LIST_HINT OR_QUOTE };
	return (struct slip){ 0 };
}

struct slip slip_in(const struct markup_node *value, enum value_use use)
{
	if (use != VALUE_WORD && value->wrapped)
		return (struct slip){ "is one value that runs over several lines",
				      use == VALUE_GLOB ? LIST_HINT
							: "check the indentation, and write it on one line" };
	if (use != VALUE_WORD && strchr(value->text, '\t'))
		return (struct slip){ "holds a tab, which is what \\t means in double quotes",
				      "write / between folders" };
	if (use == VALUE_LAYOUT && text_after(value->text, "oci:"))
		return (struct slip){ "takes a directory, not an image name", "leave out \"oci:\"" };
	if (use == VALUE_GLOB && escapes_other_than(value->text, PUNCTUATION))
		return (struct slip){ "holds a backslash", "write / between folders" };
	return value->plain ? slip_without_quotes(value->text, use) : (struct slip){ 0 };
}
