#include "auth_file.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/net/http.h"

/* A key that names the host fits better than any pattern, however long the namespace after that. */
#define FIT_PATTERN 1
#define FIT_HOST 1024

const char *auth_server_name(const char *host)
{
	return strcmp(host, "docker.io") == 0 ? "https://index.docker.io/v1/" : host;
}

/* Docker reads keys without regard to case, so files with "identityToken" or "Username" work there. */
static json_t *member(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);

	for (void *at = json_object_iter((json_t *)object); at && !value;
	     at = json_object_iter_next((json_t *)object, at))
		if (strcasecmp(json_object_iter_key(at), name) == 0)
			value = json_object_iter_value(at);
	return value;
}

const char *auth_text_member(const json_t *object, const char *name)
{
	const char *text = json_string_value(member(object, name));

	return text && *text ? text : NULL;
}

json_t *auth_file_parse(const char *text, struct error *err)
{
	json_error_t problem;
	/* Docker merges two "auths", of which we would read, and save again, only the last. */
	AUTO_JSON json_t *file = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
	const json_t *entries = member(file, "auths");

	if (json_is_object(file) && (!entries || json_is_object(entries) || json_is_null(entries)))
		return TAKE(file);
	if (!text[strspn(text, " \t\r\n")])
		return json_object();
	/* The parser's own message quotes the text nearby, which may be a password. */
	if (file)
		error_set(err, "not an object such as {\"auths\": {\"HOST\": {\"auth\": \"...\"}}}");
	else if (json_error_code(&problem) == json_error_duplicate_key)
		error_set(err, "it repeats a key at line %d", problem.line);
	else
		error_set(err, "not valid %s at line %d, column %d",
			  json_error_code(&problem) == json_error_invalid_utf8 ? "UTF-8" : "JSON", problem.line,
			  problem.column);
	error_hint(err, "correct it (each key once, no comments, no comma before a \"}\"), or remove it and run "
			"`databake login`");
	return NULL;
}

json_t *auth_file_entries(const json_t *file)
{
	json_t *entries = member(file, "auths");

	return entries ? entries : (json_t *)file;
}

static size_t length_without_tls_port(const char *host)
{
	return strlen(host) - (text_ends_with(host, ":443") ? strlen(":443") : 0);
}

static bool names_host(const char *name, const char *host)
{
	struct error ignored;
	AUTO_FREE char *its = reference_parse_host(name, &ignored);

	return its && length_without_tls_port(its) == length_without_tls_port(host) &&
	       strncmp(its, host, length_without_tls_port(host)) == 0;
}

static char *labels_as_path(const char *host, size_t length)
{
	char *path = string_copy_n(host, length);

	for (char *mark = path; (mark = strchr(mark, '.'));)
		*mark = '/';
	return path;
}

bool auth_pattern_covers_host(const char *name, const char *host)
{
	size_t length = strcspn(name, ":/"), host_length = strcspn(host, ":");
	AUTO_FREE char *pattern = labels_as_path(name, length), *labels = labels_as_path(host, host_length);
	AUTO_FREE char *port = string_copy_n(name + length, strcspn(name + length, "/"));

	/* An IPv6 address is cut at its first colon, so the rest of it is compared along with the port. */
	return strcmp(port, host + host_length) == 0 &&
	       (strcmp(pattern, labels) == 0 || fnmatch(pattern, labels, FNM_PATHNAME | FNM_CASEFOLD) == 0);
}

/* The length of the key's path if that is the repository's namespace, 0 if there is none, and else -1. */
static ssize_t namespace_length(const char *path, const char *repository)
{
	size_t length = strlen(path) - text_ends_with(path, "/");

	/* These name the API, as in "https://index.docker.io/v1/". */
	if (!length || !repository || (length == 2 && (text_after(path, "v1") || text_after(path, "v2"))))
		return 0;
	if (strncmp(path, repository, length) != 0 || (repository[length] && repository[length] != '/'))
		return -1;
	return (ssize_t)length;
}

/* 0 unless the key covers the repository (any, when that is NULL); otherwise higher for a closer fit. */
static size_t fit_of(const char *key, const char *host, const char *repository)
{
	AUTO_FREE char *copy = string_copy(key);
	const char *written = text_trim(copy), *scheme = strstr(written, "://"), *name = scheme ? scheme + 3 : written;
	ssize_t length = namespace_length(strchr(name, '/') ? strchr(name, '/') + 1 : "", repository);
	bool by_pattern = strchr(name, '*') && auth_pattern_covers_host(name, host);
	size_t fit = names_host(written, host) ? FIT_HOST : by_pattern ? FIT_PATTERN : 0;

	/* After a scheme, the kubelet takes the path for a namespace, and Docker ignores it. */
	if (!fit || (length < 0 && !scheme))
		return 0;
	return fit + (size_t)(2 * (length + 1)) + (strcmp(key, auth_server_name(host)) == 0);
}

const char *auth_file_helper(const json_t *file, const char *host)
{
	json_t *helpers = member(file, "credHelpers");

	for (void *at = json_object_iter(helpers); at; at = json_object_iter_next(helpers, at)) {
		const char *name = json_string_value(json_object_iter_value(at));

		/* An empty name keeps this host out of the general store. */
		if (name && fit_of(json_object_iter_key(at), host, "") >= FIT_HOST)
			return *name ? name : NULL;
	}
	return auth_text_member(file, "credsStore");
}

bool auth_file_read_entry(const json_t *entry, struct credentials *credentials, struct error *err)
{
	const char *encoded = auth_text_member(entry, "auth");
	SCOPED(buffer) pair = { 0 };
	char *colon;

	if (encoded) {
		if (!base64_decode(&pair, encoded))
			return error_set(err,
					 "\"auth\" is not standard base64 (A-Z, a-z, 0-9, + and /, padded with =)");
		if (!text_decode_file(&pair, err) || !pair.size || !(colon = strchr(pair.data, ':')))
			return error_set(err, "\"auth\" is not the base64 of USER:PASSWORD in UTF-8");
		/* `echo user:password | base64` leaves a line end. */
		while (pair.data[pair.size - 1] == '\n' || pair.data[pair.size - 1] == '\r')
			buffer_truncate(&pair, pair.size - 1);
		*colon = '\0';
		credentials_set(credentials, pair.data, colon + 1);
	} else if (auth_text_member(entry, "password")) {
		credentials_set(credentials, auth_text_member(entry, "username"), auth_text_member(entry, "password"));
	}
	if (!credentials->identity_token)
		credentials->identity_token = string_copy(auth_text_member(entry, "identitytoken"));
	credentials->registry_token = string_copy(auth_text_member(entry, "registrytoken"));
	return true;
}

static bool holds_credentials(const json_t *entry)
{
	return auth_text_member(entry, "auth") || auth_text_member(entry, "password") ||
	       auth_text_member(entry, "identitytoken") || auth_text_member(entry, "registrytoken");
}

bool auth_file_find(const json_t *file, const char *host, const char *repository, struct credentials *credentials,
		    struct error *err)
{
	json_t *entries = auth_file_entries(file), *best = NULL;
	const char *best_key = NULL;
	size_t best_fit = 0;

	for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at)) {
		const char *key = json_object_iter_key(at);
		json_t *entry = json_object_iter_value(at);
		size_t fit = holds_credentials(entry) ? fit_of(key, host, repository ? repository : "") : 0;

		if (fit > best_fit) {
			best = entry;
			best_key = key;
			best_fit = fit;
		}
	}
	return !best || auth_file_read_entry(best, credentials, err) || error_wrap(err, "the entry for %s", best_key);
}

/* A pattern serves other hosts too, so it stays. */
static bool remove_entries(json_t *entries, const char *host, const char *repository)
{
	size_t before = json_object_size(entries);

	for (void *at = json_object_iter(entries), *next; at; at = next) {
		next = json_object_iter_next(entries, at);
		if (json_is_object(json_object_iter_value(at)) &&
		    fit_of(json_object_iter_key(at), host, repository) >= FIT_HOST)
			json_object_del(entries, json_object_iter_key(at));
	}
	return json_object_size(entries) < before;
}

bool auth_file_remove(json_t *file, const char *host)
{
	return remove_entries(auth_file_entries(file), host, NULL);
}

void auth_file_add(json_t *file, const char *host, const struct credentials *credentials)
{
	json_t *entries = member(file, "auths"), *entry = json_object();

	if (!json_is_object(entries))
		json_object_set_new(file, "auths", entries = json_object());
	remove_entries(entries, host, "");
	if (credentials && credentials->identity_token) {
		json_object_set_new(entry, "identitytoken", json_string(credentials->identity_token));
	} else if (credentials) {
		AUTO_FREE char *encoded = http_basic_token(credentials->user, credentials->password);

		json_object_set_new(entry, "auth", json_string(encoded));
	}
	json_object_set_new(entries, auth_server_name(host), entry);
}
