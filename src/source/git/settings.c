#include "settings.h"

#include <ctype.h>
#include <git2.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"

bool libgit2_error(struct error *err)
{
	const git_error *last = git_error_last();
	AUTO_FREE char *message = string_copy(last && last->message ? last->message : "libgit2 failed");

	return error_set(err, "%s", text_trim(message));
}

static void add(struct git_settings *settings, const char *key, const char *value)
{
	strings_add(&settings->keys, key);
	strings_add(&settings->values, value ? value : "true");

	char *copy = settings->keys.items[settings->keys.count - 1];
	const char *first_dot = copy + strcspn(copy, "."), *last_dot = strrchr(copy, '.');

	for (char *c = copy; *c; c++)
		if (c < first_dot || c > last_dot)
			*c = (char)tolower((unsigned char)*c);
}

static int add_entry(const git_config_entry *entry, void *settings)
{
	add(settings, entry->name, entry->value);
	return 0;
}

bool git_settings_add_file(struct git_settings *settings, const char *path, struct error *err)
{
	git_config *config = NULL;

	if (access(path, R_OK) != 0)
		return true;
	bool ok = git_config_open_ondisk(&config, path) == 0 && git_config_foreach(config, add_entry, settings) == 0;

	if (!ok)
		libgit2_error(err);
	git_config_free(config);
	return ok;
}

/* Adds the file that `variable` names, or else those of the NULL-terminated `defaults`. */
static bool add_level(struct git_settings *settings, const struct environment *environment, const char *variable,
		      const char *const *defaults, struct error *err)
{
	const char *named = environment_get_exact(environment, variable);

	if (named)
		return strcmp(named, "/dev/null") == 0 || git_settings_add_file(settings, named, err);
	for (; *defaults; defaults++) {
		AUTO_FREE char *path = environment_expand_home(environment, *defaults);

		if (path && !git_settings_add_file(settings, path, err))
			return false;
	}
	return true;
}

static void add_variables(struct git_settings *settings, const struct environment *environment)
{
	const char *text = environment_get(environment, "GIT_CONFIG_COUNT");
	uint64_t count = 0;

	for (unsigned i = 0; text && text_to_u64(text, &count) && i < count; i++) {
		AUTO_FREE char *key = string_format("GIT_CONFIG_KEY_%u", i);
		AUTO_FREE char *value = string_format("GIT_CONFIG_VALUE_%u", i);
		const char *name = environment_get(environment, key);

		if (!name)
			break;
		add(settings, name, environment_get_exact(environment, value));
	}
}

bool git_settings_add_user(struct git_settings *settings, const struct environment *environment, struct error *err)
{
	const char *config_home = environment_get(environment, "XDG_CONFIG_HOME");
	AUTO_FREE char *xdg = string_format("%s/git/config", config_home ? config_home : "~/.config");

	if (!environment_is_true(environment, "GIT_CONFIG_NOSYSTEM") &&
	    !add_level(settings, environment, "GIT_CONFIG_SYSTEM", (const char *[]){ "/etc/gitconfig", NULL }, err))
		return false;
	if (!add_level(settings, environment, "GIT_CONFIG_GLOBAL", (const char *[]){ xdg, "~/.gitconfig", NULL }, err))
		return false;
	add_variables(settings, environment);
	return true;
}

bool git_settings_add_untrusted(struct git_settings *settings, const void *text, size_t size, const char *path,
				struct error *err)
{
	SCOPED(buffer) copy = { 0 };

	buffer_add(&copy, text, size);
	if (!text_decode_file(&copy, err))
		return false;
	/* libgit2 has no switch for [include] and [includeIf], so those sections get a name that means nothing. */
	for (size_t i = 0; i < copy.size; i++)
		if (strncasecmp(copy.data + i, "[include", strlen("[include")) == 0)
			copy.data[i + 1] = 'x';
	return file_replace(path, buffer_text(&copy), copy.size, 0600, err) &&
	       git_settings_add_file(settings, path, err);
}

void git_settings_release(struct git_settings *settings)
{
	strings_release(&settings->keys);
	strings_release(&settings->values);
}

const char *git_settings_get(const struct git_settings *settings, const char *key)
{
	for (size_t i = settings->keys.count; i--;)
		if (strcmp(settings->keys.items[i], key) == 0)
			return settings->values.items[i];
	return NULL;
}

/* The NAME in SECTION.NAME.VARIABLE, or NULL for any other key. */
static char *subsection(const char *key, const char *section, const char *variable)
{
	const char *name = text_after(key, section), *end = strrchr(key, '.');

	if (!name || *name != '.' || end == name || strcmp(end + 1, variable) != 0)
		return NULL;
	return string_copy_n(name + 1, end - name - 1);
}

char *git_settings_find(const struct git_settings *settings, const char *section, const char *variable,
			const char *value)
{
	char *name = NULL;

	for (size_t i = settings->keys.count; !name && i--;)
		if (strcmp(settings->values.items[i], value) == 0)
			name = subsection(settings->keys.items[i], section, variable);
	return name;
}

char *git_settings_rewrite(const struct git_settings *settings, const char *url)
{
	char *rewritten = string_copy(url);
	const char *shortest_rest = url;

	for (size_t i = 0; i < settings->keys.count; i++) {
		AUTO_FREE char *base = subsection(settings->keys.items[i], "url", "insteadof");
		const char *rest = base ? text_after(url, settings->values.items[i]) : NULL;

		if (rest && rest > shortest_rest) {
			free(rewritten);
			rewritten = string_format("%s%s", base, rest);
			shortest_rest = rest;
		}
	}
	return rewritten;
}
