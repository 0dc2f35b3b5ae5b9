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

static bool add_path(struct strings *paths, const struct environment *environment, const char *name, const char *suffix)
{
	const char *start = environment_get(environment, name);

	if (start)
		LIST_PUSH(paths, string_format("%s%s", start, suffix));
	return start != NULL;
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
static size_t list_files(struct strings *paths, const struct environment *environment)
{
	size_t writable;

	add_path(paths, environment, "REGISTRY_AUTH_FILE", "");
	if (!add_path(paths, environment, "DOCKER_CONFIG", "/config.json"))
		add_path(paths, environment, "HOME", "/.docker/config.json");
	writable = paths->count;
	/* As a Kubernetes pull secret is named when it is mounted. */
	add_path(paths, environment, "DOCKER_CONFIG", "/.dockerconfigjson");
	add_path(paths, environment, "XDG_RUNTIME_DIR", "/containers/auth.json");
	if (!add_path(paths, environment, "XDG_CONFIG_HOME", "/containers/auth.json"))
		add_path(paths, environment, "HOME", "/.config/containers/auth.json");
	add_path(paths, environment, "HOME", "/.dockercfg");
	if (!environment_get(environment, "XDG_RUNTIME_DIR"))
		add_runtime_default(paths);
	return writable;
}

/* A file that does not exist reads as an empty one. */
static json_t *read_file(const char *path, struct error *err)
{
	SCOPED(buffer) content = { 0 };
	json_t *file;

	if (!file_read_text(path, &content, AUTH_FILE_LIMIT, err))
		return err->kind == ERROR_MISSING || err->errnum == ENOTDIR ? json_object() : NULL;
	if (!(file = auth_file_parse(buffer_text(&content), err)))
		error_wrap(err, "%s", path);
	return file;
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
	const char *given = environment_get(options->environment, "DATABAKE_REGISTRY");
	AUTO_FREE char *named = given ? reference_parse_host(given, err) : NULL;
	const char *only_host = given ? named : options->login_host;

	*meant = only_host ? strcmp(only_host, host) == 0 : !given;
	return !given || named || error_wrap(err, "DATABAKE_REGISTRY");
}

bool login_is_withheld(const char *host, const struct store_options *options)
{
	bool meant;

	is_meant_for(host, options, &meant, &(struct error){ 0 });
	return environment_get(options->environment, "DATABAKE_PASSWORD") && !meant;
}

static bool find_in_environment(struct login *login, const char *host, const struct store_options *options,
				struct error *err)
{
	const char *user = environment_get(options->environment, "DATABAKE_USERNAME");
	const char *password = environment_get(options->environment, "DATABAKE_PASSWORD");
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
	if (!login_is_empty(login))
		login->origin = string_copy("DATABAKE_USERNAME and DATABAKE_PASSWORD");
	return true;
}

static bool find_in_file(struct login *login, const char *path, const char *host, const char *repository,
			 const struct store_options *options, struct error *err)
{
	AUTO_JSON json_t *file = read_file(path, err);
	const char *helper = auth_file_helper(file, host);

	/* Neither a file left by `sudo docker login` nor a missing helper should stop the reading of a public image. */
	if (!file && err->errnum != EACCES)
		return false;
	if (!file || (helper && !helper_get(helper, host, login, options->environment, err))) {
		if (err->kind == ERROR_CANCELLED)
			return false;
		report_warning(options->report, "looking for a login to %s: %s", host, err->message);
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
static bool find_in_auth_variable(struct login *login, const char *host, const char *repository,
				  const struct store_options *options, struct error *err)
{
	const char *text = environment_get(options->environment, AUTH_VARIABLE);
	AUTO_JSON json_t *file = auth_file_parse(text ? text : "", err);

	if (!file || !auth_file_find(file, host, repository, login, err))
		return error_wrap(err, AUTH_VARIABLE);
	if (!login_is_empty(login))
		login->origin = string_copy(AUTH_VARIABLE);
	return true;
}

bool login_find(struct login *login, const char *host, const char *repository, const struct store_options *options,
		struct error *err)
{
	SCOPED(strings) paths = { 0 };

	if (options->credentials)
		return store_credentials_find(options->credentials, host, repository, login, err);
	if (!find_in_environment(login, host, options, err))
		return false;
	list_files(&paths, options->environment);
	for (size_t i = 0; i < paths.count && login_is_empty(login); i++)
		if (!find_in_file(login, paths.items[i], host, repository, options, err))
			return false;
	/* Last: it often holds a runner's login for pulling, which must not hide one that the job saved to push. */
	return !login_is_empty(login) || find_in_auth_variable(login, host, repository, options, err);
}

char *login_save(const struct login *login, const char *host, const struct environment *environment, struct error *err)
{
	SCOPED(strings) paths = { 0 };
	AUTO_JSON json_t *file = NULL;
	const char *helper;

	if (list_files(&paths, environment) == 0) {
		error_set(err, "there is nowhere to save the login: none of HOME, DOCKER_CONFIG and REGISTRY_AUTH_FILE "
			       "is set");
		return NULL;
	}
	if (!(file = read_file(paths.items[0], err)))
		return NULL;
	helper = auth_file_helper(file, host);
	if (helper && !helper_store(helper, host, login, environment, err))
		return NULL;
	auth_file_add(file, host, helper ? NULL : login);
	if (!write_file(paths.items[0], file, err))
		return NULL;
	return helper ? string_format("docker-credential-%s", helper) : string_copy(paths.items[0]);
}

static bool remove_from_helper(const char *helper, const char *host, struct strings *places,
			       const struct environment *environment, struct error *err)
{
	SCOPED(login) login = { 0 };

	/* A helper that is not installed keeps nothing. */
	if (!helper_get(helper, host, &login, environment, err))
		return err->kind == ERROR_MISSING;
	if (login_is_empty(&login))
		return true;
	LIST_PUSH(places, string_format("docker-credential-%s", helper));
	return helper_erase(helper, host, environment, err);
}

bool login_remove(const char *host, struct strings *places, const struct environment *environment, struct error *err)
{
	SCOPED(strings) paths = { 0 };

	list_files(&paths, environment);
	for (size_t i = 0; i < paths.count; i++) {
		AUTO_JSON json_t *file = read_file(paths.items[i], err);
		const char *helper = auth_file_helper(file, host);

		if (!file || (helper && !remove_from_helper(helper, host, places, environment, err)))
			return false;
		if (!auth_file_remove(file, host))
			continue;
		if (!write_file(paths.items[i], file, err))
			return false;
		strings_add(places, paths.items[i]);
	}
	return true;
}
