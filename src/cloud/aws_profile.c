#include "databake/cloud/aws_profile.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/net/http.h"

#define FILE_LIMIT (16 * MiB)

struct position {
	const char *profile;
	const char *parent; /* a name without a value, beneath which deeper lines are nested */
	const char *last;   /* the latest name that was not nested */
	size_t indent;      /* of `last` */
};

static const char *keep(struct profiles *profiles, const char *text)
{
	return arena_string(&profiles->arena, text, strlen(text));
}

static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text || memchr(text + 1, *text, length - 2))
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

/* A comment needs a value and a space before it. In a command it is left to the shell. */
static char *clean_value(const char *name, char *text)
{
	char *unquoted = unquote(text);

	if (unquoted != text || !*text || !strcmp(name, "credential_process"))
		return unquoted;
	for (char *mark = text + 1; (mark = strpbrk(mark, "#;")); mark++) {
		if (isblank((unsigned char)mark[-1])) {
			*mark = '\0';
			return unquote(text_trim(text));
		}
	}
	return text;
}

static bool parse_section(struct profiles *profiles, char *line, struct position *at)
{
	char *end = strchr(line, ']');

	if (!end)
		return false;
	*end = '\0';
	char *name = text_trim(line + 1);

	if (text_after(name, "profile") && isblank((unsigned char)name[strlen("profile")]))
		name = unquote(text_trim(name + strlen("profile")));
	*at = (struct position){ .profile = keep(profiles, name) };
	LIST_PUSH(profiles, ((struct profile_setting){ at->profile, "", "" }));
	return true;
}

static bool parse_setting(struct profiles *profiles, char *line, size_t indent, struct position *at)
{
	char *separator = line + strcspn(line, "=:");
	bool deeper = at->last && indent > at->indent;

	if (!*separator || !at->profile)
		return deeper; /* the rest of a long value, such as a certificate */
	*separator = '\0';
	char *name = text_trim(line);
	for (char *c = name; *c; c++)
		*c = (char)tolower((unsigned char)*c);

	struct profile_setting setting = { at->profile, NULL,
					   keep(profiles, clean_value(name, text_trim(separator + 1))) };

	if (deeper && at->parent) {
		AUTO_FREE char *nested = string_format("%.64s.%s", at->parent, name);

		setting.name = keep(profiles, nested);
	} else {
		setting.name = at->last = keep(profiles, name);
		at->parent = *setting.value ? NULL : setting.name;
		at->indent = indent;
	}
	LIST_PUSH(profiles, setting);
	return true;
}

bool profiles_parse(struct profiles *profiles, char *text, struct error *err)
{
	struct position at = { 0 };
	char *line;

	for (size_t number = 1; (line = text_next_line(&text)); number++) {
		size_t indent = strspn(line, " \t");

		line = text_trim(line);
		if (!*line || *line == '#' || *line == ';')
			continue;
		if (strstr(line, NO_BREAK_SPACE)) {
			error_set(err, "line %zu has a no-break space (U+00A0)", number);
			return error_hint(err, "replace it with an ordinary space");
		}
		if (!(*line == '[' ? parse_section(profiles, line, &at) : parse_setting(profiles, line, indent, &at)))
			return error_set(err, "line %zu is neither a [profile] nor a `name = value` beneath one",
					 number);
	}
	return true;
}

static bool load_file(struct profiles *profiles, const char *variable, const char *usual, struct error *err)
{
	const char *named = environment_get(profiles->environment, variable);
	AUTO_FREE char *path = environment_expand_home(profiles->environment, named ? named : usual);
	SCOPED(buffer) text = { 0 };

	/* A directory that may not be entered, such as root's home in a pod, has no file for us. */
	if (!path || access(path, F_OK) != 0)
		return true;
	if (!file_read_text(path, &text, FILE_LIMIT, err))
		return false;
	return !text.size || profiles_parse(profiles, text.data, err) || error_wrap(err, "%s", path);
}

bool profiles_load(struct profiles *profiles, struct error *err)
{
	if (!load_file(profiles, "AWS_CONFIG_FILE", "~/.aws/config", err))
		return false;
	profiles->from_config = profiles->count;
	return load_file(profiles, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", err);
}

/* Among the settings from `first` up to `end`. */
static const char *find(const struct profiles *profiles, size_t first, size_t end, const char *profile,
			const char *name)
{
	for (size_t i = end; i-- > first;)
		if (!strcmp(profiles->items[i].profile, profile) && !strcmp(profiles->items[i].name, name))
			return profiles->items[i].value;
	return NULL;
}

bool profiles_contain(const struct profiles *profiles, const char *profile)
{
	return find(profiles, 0, profiles->count, profile, "") != NULL;
}

bool profiles_require(const struct profiles *profiles, const char *profile, const char *named_by, struct error *err)
{
	if (!profiles_contain(profiles, profile)) {
		error_set(err, "there is no profile \"%s\" in ~/.aws/config or ~/.aws/credentials", profile);
		return error_hint(err, "correct %s, or take it away to use other credentials", named_by);
	}
	const char *services = profiles_get(profiles, profile, "services");
	AUTO_FREE char *section = services ? string_format("services %s", services) : NULL;

	/* Requests would go to AWS, in place of the endpoint that the section should give. */
	return !section || profiles_contain(profiles, section) ||
	       error_set(err, "the profile \"%s\" names [%s], which ~/.aws/config lacks", profile, section);
}

const char *profiles_get(const struct profiles *profiles, const char *profile, const char *name)
{
	const char *value = find(profiles, 0, profiles->count, profile, name);

	return value && *value ? value : NULL;
}

const char *profiles_get_from(const struct profiles *profiles, enum profile_file file, const char *profile,
			      const char *name)
{
	const char *value = file == CONFIG_FILE ? find(profiles, 0, profiles->from_config, profile, name)
						: find(profiles, profiles->from_config, profiles->count, profile, name);

	return value && *value ? value : NULL;
}

bool profiles_switch(const struct profiles *profiles, const char *profile, const char *name, const char *variable)
{
	const char *value = profiles_get(profiles, profile, name);

	if (environment_get(profiles->environment, variable))
		return environment_is_true(profiles->environment, variable);
	return value && !strcasecmp(value, "true");
}

static const char *configured_endpoint(const struct profiles *profiles, const char *profile, const char *service)
{
	const char *services = profiles_get(profiles, profile, "services");
	AUTO_FREE char *section = string_format("services %s", services ? services : "");
	AUTO_FREE char *name = string_format("%s.endpoint_url", service);
	const char *endpoint = profiles_get(profiles, section, name);

	if (!endpoint)
		endpoint = profiles_get(profiles, profile, "endpoint_url");
	return endpoint ? endpoint : profiles_get(profiles, profile, name);
}

const char *profiles_endpoint(const struct profiles *profiles, const char *profile, const char *service,
			      const char *variable)
{
	if (profiles_switch(profiles, profile, "ignore_configured_endpoint_urls",
			    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"))
		return NULL;

	const char *given = variable ? environment_get(profiles->environment, variable) : NULL;

	if (variable && !given)
		given = environment_get(profiles->environment, "AWS_ENDPOINT_URL");
	return given ? given : configured_endpoint(profiles, profile, service);
}

void profiles_release(struct profiles *profiles)
{
	free(profiles->items);
	arena_release(&profiles->arena);
	*profiles = (struct profiles){ 0 };
}
