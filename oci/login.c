/* Where logins are looked for, in order, and where a new one goes. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "auth_file.h"
#include "databake/io/file.h"
#include "databake/io/rewrite.h"

#define AUTH_FILE_LIMIT (4 * MiB)
#define AUTH_VARIABLE "DOCKER_AUTH_CONFIG"

bool login_is_empty(const struct login *login)
{
	return !login->password && !login->identity_token && !login->registry_token;
}

void login_set(struct login *login, const char *user, const char *secret)
{
	if (user && strcmp(user, "<token>") == 0) {
		login->identity_token = *secret ? string_copy(secret) : NULL;
	} else if (*secret) {
		login->user = string_copy(user ? user : "");
		login->password = string_copy(secret);
	}
}

void login_release(struct login *login)
{
	free(login->user);
	free(login->password);
	free(login->identity_token);
	free(login->registry_token);
	free(login->origin);
	*login = (struct login){ 0 };
}

/* CI systems define a variable that has no value as empty. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static bool add_path(struct strings *paths, const char *name, const char *suffix)
{
	if (variable(name))
		LIST_PUSH(paths, string_format("%s%s", variable(name), suffix));
	return variable(name) != NULL;
}

/* Where podman and skopeo save a login when there is no XDG_RUNTIME_DIR, as under sudo and in containers. */
static void add_runtime_default(struct strings *paths)
{
	AUTO_FREE char *path = string_format("/run/containers/%u/auth.json", (unsigned)getuid());

	/* The folders above it may be closed to this user, which is no cause for a warning. */
	if (access(path, R_OK) == 0)
		LIST_PUSH(paths, TAKE(path));
}

/* Returns how many of the first are fit for saving a login in. */
static size_t list_files(struct strings *paths)
{
	size_t writable;

	add_path(paths, "REGISTRY_AUTH_FILE", "");
	if (!add_path(paths, "DOCKER_CONFIG", "/config.json"))
		add_path(paths, "HOME", "/.docker/config.json");
	writable = paths->count;
	/* As a Kubernetes pull secret is named when it is mounted. */
	add_path(paths, "DOCKER_CONFIG", "/.dockerconfigjson");
	add_path(paths, "XDG_RUNTIME_DIR", "/containers/auth.json");
	if (!add_path(paths, "XDG_CONFIG_HOME", "/containers/auth.json"))
		add_path(paths, "HOME", "/.config/containers/auth.json");
	add_path(paths, "HOME", "/.dockercfg");
	if (!variable("XDG_RUNTIME_DIR"))
		add_runtime_default(paths);
	return writable;
}

/* A file that does not exist reads as an empty one. *repeat is as auth_file_repeated_key() gives it. */
static json_t *read_file(const char *path, int *repeat, struct error *err)
{
	SCOPED(buffer) content = { 0 };
	json_t *file;

	*repeat = 0;
	if (!file_read(path, &content, AUTH_FILE_LIMIT, err))
		return err->kind == ERROR_MISSING || err->errnum == ENOTDIR ? json_object() : NULL;
	if (!(file = auth_file_parse(&content, err))) {
		error_wrap(err, "%s", path);
		error_hint(err, "mend the file (JSON has no comments, and no comma before a \"}\"), or move it away "
				"and run `databake login`");
	} else {
		*repeat = auth_file_repeated_key(&content);
	}
	return file;
}

/* Docker merges two "auths". Saving the file as we read it would lose the first. */
static bool check_no_repeat(const char *path, int repeat, struct error *err)
{
	if (!repeat)
		return true;
	error_set(err, "%s repeats a key at line %d, and only its last value is read", path, repeat);
	return error_hint(err, "join the two, or remove one");
}

static bool write_file(const char *path, const json_t *file, struct error *err)
{
	AUTO_FREE char *json = json_dumps(file, JSON_INDENT(2));
	SCOPED(buffer) text = { 0 };
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *folder = slash && slash > path ? string_copy_n(path, (size_t)(slash - path)) : NULL;

	buffer_format(&text, "%s\n", json);
	/* People link this file into a repository of settings, and a login under sudo must leave it theirs. */
	if (access(path, F_OK) == 0)
		return rewrite_file(path, &text, 0600, err);
	return (!folder || file_make_folders(folder, 0700, err)) && file_replace(path, text.data, text.size, 0600, err);
}

static bool is_meant_for(const char *host, const struct store_options *options, bool *meant, struct error *err)
{
	const char *given = variable("DATABAKE_REGISTRY");
	AUTO_FREE char *named = given ? reference_parse_host(given, err) : NULL;
	const char *only_host = given ? named : options->login_host;

	*meant = only_host ? strcmp(only_host, host) == 0 : !given;
	return !given || named || error_wrap(err, "DATABAKE_REGISTRY");
}

bool login_is_withheld(const char *host, const struct store_options *options)
{
	bool meant;

	is_meant_for(host, options, &meant, &(struct error){ 0 });
	return variable("DATABAKE_PASSWORD") && !meant;
}

static bool find_in_environment(struct login *login, const char *host, const struct store_options *options,
				struct error *err)
{
	const char *user = variable("DATABAKE_USERNAME"), *password = variable("DATABAKE_PASSWORD");
	AUTO_FREE char *secret = NULL;
	bool meant;

	if (!is_meant_for(host, options, &meant, err))
		return false;
	if ((!user && !password) || !meant)
		return true;
	if (!user || !password)
		return error_set(err, "DATABAKE_%s is set, but DATABAKE_%s is not", user ? "USERNAME" : "PASSWORD",
				 user ? "PASSWORD" : "USERNAME");
	/* A secret that was made from a file keeps the file's line end. */
	secret = string_copy(password);
	for (size_t end = strlen(secret); end > 0 && strchr("\r\n", secret[end - 1]);)
		secret[--end] = '\0';
	login_set(login, user, secret);
	login->origin = string_copy("DATABAKE_USERNAME and DATABAKE_PASSWORD");
	return true;
}

static bool find_in_file(struct login *login, const char *path, const char *host, const char *repository,
			 struct report *report, struct error *err)
{
	int repeat;
	AUTO_JSON json_t *file = read_file(path, &repeat, err);
	const char *helper = auth_file_helper(file, host);

	if (!check_no_repeat(path, repeat, err))
		report_warning(report, "%s: %s", err->message, err->hint);

	/* Neither a file left by `sudo docker login` nor a missing helper should stop the reading of a public image. */
	if (!file && err->errnum != EACCES)
		return false;
	if (!file || (helper && !helper_get(helper, host, login, err))) {
		if (err->kind == ERROR_CANCELLED)
			return false;
		report_warning(report, "looking for a login to %s: %s", host, err->message);
	}
	if (!login_is_empty(login)) {
		login->origin = string_format("docker-credential-%s", helper);
		return true;
	}
	if (!auth_file_find(file, host, repository, login, err)) {
		error_wrap(err, "%s", path);
		return error_hint(err, "run `databake login %s`", host);
	}
	if (!login_is_empty(login))
		login->origin = string_copy(path);
	return true;
}

/* Docker and GitLab's runners take the text of an auth file from this variable. */
static void find_in_auth_variable(struct login *login, const char *host, const char *repository, struct report *report)
{
	SCOPED(buffer) content = { 0 };
	AUTO_JSON json_t *file = NULL;
	struct error err;

	if (!variable(AUTH_VARIABLE))
		return;
	buffer_add_string(&content, variable(AUTH_VARIABLE));
	if (!(file = auth_file_parse(&content, &err)) || !auth_file_find(file, host, repository, login, &err))
		report_warning(report, "ignoring " AUTH_VARIABLE ": %s", err.message);
	else if (!login_is_empty(login))
		login->origin = string_copy(AUTH_VARIABLE);
}

bool login_find(struct login *login, const char *host, const char *repository, const struct store_options *options,
		struct error *err)
{
	SCOPED(strings) paths = { 0 };

	if (options->credentials)
		return store_credentials_find(options->credentials, host, repository, login, err);
	if (!find_in_environment(login, host, options, err))
		return false;
	list_files(&paths);
	for (size_t i = 0; i < paths.count && login_is_empty(login); i++) {
		login_release(login);
		if (!find_in_file(login, paths.items[i], host, repository, options->report, err))
			return false;
	}
	/* Last: it often holds a runner's login for pulling, which must not hide one that the job saved to push. */
	if (login_is_empty(login)) {
		login_release(login);
		find_in_auth_variable(login, host, repository, options->report);
	}
	return true;
}

char *login_save(const struct login *login, const char *host, struct error *err)
{
	SCOPED(strings) paths = { 0 };
	AUTO_JSON json_t *file = NULL;
	const char *helper;
	int repeat;

	if (list_files(&paths) == 0) {
		error_set(err, "there is nowhere to save the login: none of HOME, DOCKER_CONFIG and REGISTRY_AUTH_FILE "
			       "is set");
		return NULL;
	}
	if (!(file = read_file(paths.items[0], &repeat, err)) || !check_no_repeat(paths.items[0], repeat, err))
		return NULL;
	helper = auth_file_helper(file, host);
	if (helper && !helper_store(helper, host, login, err))
		return NULL;
	auth_file_add(file, host, helper ? NULL : login);
	if (!write_file(paths.items[0], file, err))
		return NULL;
	return helper ? string_format("docker-credential-%s", helper) : string_copy(paths.items[0]);
}

static bool remove_from_helper(const char *helper, const char *host, struct strings *places, struct error *err)
{
	SCOPED(login) login = { 0 };

	/* A helper that is not installed keeps nothing. */
	if (!helper_get(helper, host, &login, err))
		return err->kind == ERROR_MISSING;
	if (login_is_empty(&login))
		return true;
	LIST_PUSH(places, string_format("docker-credential-%s", helper));
	return helper_erase(helper, host, err);
}

bool login_remove(const char *host, struct strings *places, struct error *err)
{
	SCOPED(strings) paths = { 0 };

	list_files(&paths);
	for (size_t i = 0; i < paths.count; i++) {
		int repeat;
		AUTO_JSON json_t *file = read_file(paths.items[i], &repeat, err);
		const char *helper = auth_file_helper(file, host);

		if (!file || (helper && !remove_from_helper(helper, host, places, err)))
			return false;
		if (!auth_file_remove(file, host))
			continue;
		if (!check_no_repeat(paths.items[i], repeat, err) || !write_file(paths.items[i], file, err))
			return false;
		strings_add(places, paths.items[i]);
	}
	return true;
}
