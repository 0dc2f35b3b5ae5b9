#include "variables.h"

#include <string.h>

#include "databake/base/text.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define EXPANSION_LIMIT (1 * MiB)

/* `inside` is what stands between the braces. */
static bool add_variable(struct buffer *out, const char *inside, const struct environment *environment,
			 struct error *err)
{
	size_t length = strspn(inside, NAME_CHARACTERS);
	const char *fallback = text_after(inside + length, ":-");

	if (!length || (inside[length] && !fallback) || strstr(inside, "${")) {
		error_set(err, "a variable is written ${NAME} or ${NAME:-default}");
		return error_hint(err, "write $${ for a literal ${");
	}

	AUTO_FREE char *name = string_copy_n(inside, length);
	const char *value = environment_get_exact(environment, name);

	if (fallback && (!value || !*value))
		value = fallback;
	if (!value) {
		error_set(err, "the environment variable %s is not set", name);
		return error_hint(err, "export it, give a default as in ${%s:-value}, or write $${ for a literal ${",
				  name);
	}
	buffer_add_string(out, value);
	return out->size <= EXPANSION_LIMIT || error_set(err, "the value is over %llu MiB", EXPANSION_LIMIT / MiB);
}

static bool expand(struct buffer *out, const char *text, const struct environment *environment, struct error *err)
{
	while (*text) {
		if (text_after(text, "$${")) {
			buffer_add_string(out, "${");
			text += 3;
		} else if (text_after(text, "${")) {
			const char *end = strchr(text, '}');
			AUTO_FREE char *inside = string_copy_n(text + 2, end ? (size_t)(end - text - 2) : 0);

			if (!add_variable(out, inside, environment, err) || !end)
				return false;
			text = end + 1;
		} else {
			buffer_add_char(out, *text++);
		}
	}
	return true;
}

char *variables_expand(const char *text, const struct environment *environment, struct error *err)
{
	SCOPED(buffer) out = { 0 };

	return expand(&out, text, environment, err) ? buffer_take(&out) : NULL;
}
