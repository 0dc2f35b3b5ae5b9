/*
 * Settings are Git's configuration files and variables, merged into one list. They start zeroed. Once they are loaded,
 * any thread may read them.
 */
#pragma once

#include "databake/base/environment.h"

/* Keys have their section and variable in lower case. */
struct git_settings {
	struct strings keys, values;
};

/* The system's and the user's files, and GIT_CONFIG_COUNT's variables, found as git finds them. */
bool git_settings_add_user(struct git_settings *settings, const struct environment *environment, struct error *err);
/* An absent file adds nothing. */
bool git_settings_add_file(struct git_settings *settings, const char *path, struct error *err);
/* Text from a repository, which may not include other files. `path` is a file that this may write. */
bool git_settings_add_untrusted(struct git_settings *settings, const void *text, size_t size, const char *path,
				struct error *err);
void git_settings_release(struct git_settings *settings);

/* The last value, or NULL. */
const char *git_settings_get(const struct git_settings *settings, const char *key);
/* The NAME of the last SECTION.NAME.VARIABLE that has this value, or NULL. The caller frees it. */
char *git_settings_find(const struct git_settings *settings, const char *section, const char *variable,
			const char *value);
/* `url` after the longest url.BASE.insteadOf rule that matches it. The caller frees it. */
char *git_settings_rewrite(const struct git_settings *settings, const char *url);

/* Sets libgit2's last message on this thread as the error. Returns false. */
bool libgit2_error(struct error *err);
