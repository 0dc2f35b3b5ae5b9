#include "databake/base/environment.h"

#include <string.h>
#include <strings.h>

#include "databake/base/text.h"

struct environment {
	struct strings variables; /* the last is NULL */
};

struct environment *environment_open(const char *const *variables)
{
	struct environment *environment = NEW(struct environment);

	for (; *variables; variables++)
		strings_add(&environment->variables, *variables);
	LIST_PUSH(&environment->variables, NULL);
	return environment;
}

void environment_close(struct environment *environment)
{
	strings_release(&environment->variables);
	free(environment);
}

char *const *environment_variables(const struct environment *environment)
{
	static char *const none[] = { NULL };

	return environment ? environment->variables.items : none;
}

const char *environment_get_exact(const struct environment *environment, const char *name)
{
	for (char *const *variable = environment_variables(environment); *variable; variable++) {
		const char *rest = text_after(*variable, name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

const char *environment_get(const struct environment *environment, const char *name)
{
	const char *value = environment_get_exact(environment, name);

	return value && *value ? value : NULL;
}

bool environment_is_true(const struct environment *environment, const char *name)
{
	const char *value = environment_get(environment, name);

	return value && (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
			 !strcasecmp(value, "on"));
}

char *environment_expand_home(const struct environment *environment, const char *path)
{
	const char *home = environment_get(environment, "HOME");

	if (!text_after(path, "~/"))
		return string_copy(path);
	return home ? string_format("%s%s", home, path + 1) : NULL;
}
