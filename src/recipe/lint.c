#include "lint.h"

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

static struct lint_finding lint_unquoted(const char *text, enum value_use use)
{
	static const char *const quotes[] = { "“", "”", "„", "‘", "’", NULL };
	static const char *const dashes[] = { "-", "–", "—", "•", NULL };

	if (markup_has_unicode_space_at_edge(text))
		return (struct lint_finding){ "starts or ends with a no-break or invisible space",
					      "delete it" OR_QUOTE };
	if (starts_with_any(text, quotes))
		return (struct lint_finding){ "starts with a curly quote", "use straight ones" OR_QUOTE };
	if (use != VALUE_WORD && escapes_other_than(text, use == VALUE_GLOB ? "[]?" : ""))
		return (struct lint_finding){ "holds a backslash", "write / between directories" OR_QUOTE };
	if (use == VALUE_GLOB && (strchr(text, ',') || strstr(text, "，")))
		return (struct lint_finding){ "is one pattern with a comma in it", LIST_HINT OR_QUOTE };
	if (use == VALUE_GLOB && starts_with_any(text, dashes) && !text_after(text, "--"))
		return (struct lint_finding){ "is one pattern that starts with a dash", LIST_HINT OR_QUOTE };
	return (struct lint_finding){ 0 };
}

struct lint_finding lint_value(const struct markup_node *value, enum value_use use)
{
	if (use != VALUE_WORD && value->wrapped)
		return (struct lint_finding){ "is one value that runs over several lines",
					      use == VALUE_GLOB ? LIST_HINT
								: "check the indentation, and write it on one line" };
	if (use != VALUE_WORD && strchr(value->text, '\t'))
		return (struct lint_finding){ "holds a tab, which is what \\t means in double quotes",
					      "write / between directories" };
	if (use == VALUE_LAYOUT && text_after(value->text, "oci:"))
		return (struct lint_finding){ "takes a directory, not an image name", "leave out \"oci:\"" };
	if (use == VALUE_GLOB && escapes_other_than(value->text, PUNCTUATION))
		return (struct lint_finding){ "holds a backslash", "write / between directories" };
	return value->plain ? lint_unquoted(value->text, use) : (struct lint_finding){ 0 };
}
