/* Where credentials are looked for, in order, and where new ones are saved. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "auth_file.h"
#include "cloud_login.h"
#include "databake/io/file.h"
#include "databake/io/rewrite.h"

#define AUTH_FILE_LIMIT (4 * MiB)
#define AUTH_VARIABLE "DOCKER_AUTH_CONFIG"

bool credentials_are_empty(const struct credentials *credentials)
{
	return !credentials->password && !credentials->identity_token && !credentials->registry_token;
}

void credentials_set(struct credentials *credentials, const char *user, const char *secret)
{
	if (user && strcmp(user, "<token>") == 0) {
		credentials->identity_token = *secret ? string_copy(secret) : NULL;
	} else if (*secret) {
		credentials->user = string_copy(user ? user : "");
		credentials->password = string_copy(secret);
	}
}

bool auth_same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool credentials_equal(const struct credentials *a, const struct credentials *b)
{
	return auth_same_text(a->user, b->user) && auth_same_text(a->password, b->password) &&
	       auth_same_text(a->identity_token, b->identity_token) &&
	       auth_same_text(a->registry_token, b->registry_token);
}

struct credentials credentials_copy(const struct credentials *credentials)
{
	return (struct credentials){ string_copy(credentials->user), string_copy(credentials->password),
				     string_copy(credentials->identity_token), string_copy(credentials->registry_token),
				     string_copy(credentials->origin) };
}

void credentials_release(struct credentials *credentials)
{
	free(credentials->user);
	free(credentials->password);
	free(credentials->identity_token);
	free(credentials->registry_token);
	free(credentials->origin);
	*credentials = (struct credentials){ 0 };
}

static bool add_path(struct strings *paths, const struct environment *environment, const char *name, const char *suffix)
{
	const char *start = environment_get(environment, name);

	if (start)
		LIST_PUSH(paths, string_format("%s%s", start, suffix));
	return start != NULL;
}

/* Where podman and skopeo save credentials when there is no XDG_RUNTIME_DIR, as under sudo and in containers. */
static void add_runtime_default(struct strings *paths)
{
	AUTO_FREE char *path = string_format("/run/containers/%u/auth.json", (unsigned)getuid());

	/* The directories above it may be closed to this user, which is no cause for a warning. */
	if (access(path, R_OK) == 0)
		LIST_PUSH(paths, TAKE(path));
}

/* Returns how many of the first are fit for saving credentials in. */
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
	AUTO_FREE char *dir = slash && slash > path ? string_copy_n(path, (size_t)(slash - path)) : NULL;

	buffer_format(&text, "%s\n", json);
	/* People link this file into a repository of settings, and `sudo databake login` must leave it theirs. */
	if (access(path, F_OK) == 0)
		return rewrite_file(path, &text, 0600, err);
	return (!dir || file_make_dirs(dir, 0700, err)) && file_replace(path, text.data, text.size, 0600, err);
}

static bool is_meant_for(const char *host, const struct store_options *options, bool *meant, struct error *err)
{
	const char *given = environment_get(options->environment, "DATABAKE_REGISTRY");
	AUTO_FREE char *named = given ? reference_parse_host(given, err) : NULL;
	const char *only_host = given ? named : options->credentials_host;

	*meant = only_host ? strcmp(only_host, host) == 0 : !given;
	return !given || named || error_wrap(err, "DATABAKE_REGISTRY");
}

bool credentials_are_withheld(const char *host, const struct store_options *options)
{
	bool meant;

	is_meant_for(host, options, &meant, &(struct error){ 0 });
	return environment_get(options->environment, "DATABAKE_PASSWORD") && !meant;
}

static bool find_in_environment(struct credentials *credentials, const char *host, const struct store_options *options,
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
	credentials_set(credentials, user, secret);
	if (!credentials_are_empty(credentials))
		credentials->origin = string_copy("DATABAKE_USERNAME and DATABAKE_PASSWORD");
	return true;
}

static bool find_in_file(struct credentials *credentials, const char *path, const char *host, const char *repository,
			 const struct store_options *options, struct error *err)
{
	AUTO_JSON json_t *file = read_file(path, err);
	const char *helper = auth_file_helper(file, host);

	/* Neither a file left by `sudo docker login` nor a missing helper should stop the reading of a public image. */
	if (!file && err->errnum != EACCES)
		return false;
	if (!file || (helper && !helper_get(helper, host, credentials, options->environment, err))) {
		if (err->kind == ERROR_CANCELLED)
			return false;
		report_warning(options->report, "looking for credentials for %s: %s", host, err->message);
	}
	if (!credentials_are_empty(credentials)) {
		credentials->origin = string_format("docker-credential-%s", helper);
		return true;
	}
	if (!auth_file_find(file, host, repository, credentials, err)) {
		error_wrap(err, "%s", path);
		return error_hint(err, "run `databake login %s`", host);
	}
	if (!credentials_are_empty(credentials))
		credentials->origin = string_copy(path);
	return true;
}

/* Docker and GitLab's runners take the text of an auth file from this variable. */
static bool find_in_auth_variable(struct credentials *credentials, const char *host, const char *repository,
				  const struct store_options *options, struct error *err)
{
	const char *text = environment_get(options->environment, AUTH_VARIABLE);
	AUTO_JSON json_t *file = auth_file_parse(text ? text : "", err);

	if (!file || !auth_file_find(file, host, repository, credentials, err))
		return error_wrap(err, AUTH_VARIABLE);
	if (!credentials_are_empty(credentials))
		credentials->origin = string_copy(AUTH_VARIABLE);
	return true;
}

bool credentials_find(struct credentials *credentials, const char *host, const char *repository,
		      const struct store_options *options, struct error *err)
{
	SCOPED(strings) paths = { 0 };

	if (!find_in_environment(credentials, host, options, err))
		return false;
	list_files(&paths, options->environment);
	for (size_t i = 0; i < paths.count && credentials_are_empty(credentials); i++)
		if (!find_in_file(credentials, paths.items[i], host, repository, options, err))
			return false;
	/* Last: it often holds a runner's credentials for pulling, which must not hide those that the job saved to
	 * push. */
	if (credentials_are_empty(credentials) && !find_in_auth_variable(credentials, host, repository, options, err))
		return false;
	return !credentials_are_empty(credentials) || cloud_login_find(credentials, host, options, err);
}

char *credentials_save(const struct credentials *credentials, const char *host, const struct environment *environment,
		       struct error *err)
{
	SCOPED(strings) paths = { 0 };
	AUTO_JSON json_t *file = NULL;
	const char *helper;

	if (list_files(&paths, environment) == 0) {
		error_set(
			err,
			"there is nowhere to save the credentials: none of HOME, DOCKER_CONFIG and REGISTRY_AUTH_FILE "
			"is set");
		return NULL;
	}
	if (!(file = read_file(paths.items[0], err)))
		return NULL;
	helper = auth_file_helper(file, host);
	if (helper && !helper_store(helper, host, credentials, environment, err))
		return NULL;
	auth_file_add(file, host, helper ? NULL : credentials);
	if (!write_file(paths.items[0], file, err))
		return NULL;
	return helper ? string_format("docker-credential-%s", helper) : string_copy(paths.items[0]);
}

static bool remove_from_helper(const char *helper, const char *host, struct strings *places,
			       const struct environment *environment, struct error *err)
{
	SCOPED(credentials) credentials = { 0 };

	/* A helper that is not installed keeps nothing. */
	if (!helper_get(helper, host, &credentials, environment, err))
		return err->kind == ERROR_MISSING;
	if (credentials_are_empty(&credentials))
		return true;
	LIST_PUSH(places, string_format("docker-credential-%s", helper));
	return helper_erase(helper, host, environment, err);
}

bool credentials_remove(const char *host, struct strings *places, const struct environment *environment,
			struct error *err)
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
