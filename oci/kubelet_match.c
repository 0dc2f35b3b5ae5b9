#include "kubelet_match.h"

#include <ctype.h>
#include <string.h>

#include "auth_file.h"
#include "databake/base/text.h"

#define SECRET_LIMIT (16 * KiB)

bool kubelet_pattern_matches(const char *pattern, const struct reference *image)
{
	const char *path = pattern + strcspn(pattern, "/");

	return auth_pattern_covers_host(pattern, image->host) &&
	       (!*path || text_after(image->repository ? image->repository : "", path + 1));
}

/* A key may be a URL, and may name the API's version. */
static char *pattern_of(const char *key)
{
	const char *name = text_after(key, "https://") || text_after(key, "http://") ? strchr(key, '/') + 2 : key;
	size_t length = strcspn(name, "/");
	const char *path = name + length;

	if (text_after(path, "/v1/") || text_after(path, "/v2/"))
		path += strlen("/v1");
	if (strcmp(path, "/") == 0)
		path = "";
	if (!*path && text_after(name, "index.docker.io") == name + length)
		return string_copy("docker.io");
	return string_format("%.*s%s", (int)length, name, path);
}

/* In reverse, a path comes before its host, and a name before a star. */
static int compare_patterns(const void *a, const void *b)
{
	return strcmp(((const struct kubelet_login *)b)->pattern, ((const struct kubelet_login *)a)->pattern);
}

/* A mount's logins are tried in turn, so one that fails before any registry can refuse it would hold up the rest. */
static bool can_be_sent(const struct credentials *login)
{
	const char *const texts[] = { login->user, login->password, login->identity_token, login->registry_token };

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		if (texts[i] && strlen(texts[i]) > SECRET_LIMIT)
			return false;
	for (const char *at = login->registry_token; at && *at; at++)
		if (iscntrl((unsigned char)*at))
			return false;
	return true;
}

bool kubelet_keyring_add(struct kubelet_keyring *keyring, json_t *entries, struct error *err)
{
	size_t first = keyring->count;

	for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at)) {
		SCOPED(credentials) found = { 0 };

		if (!auth_file_read_entry(json_object_iter_value(at), &found, err))
			return error_wrap(err, "the entry for %s", json_object_iter_key(at));
		if (credentials_are_empty(&found))
			continue;
		if (!can_be_sent(&found))
			return error_set(err, "the entry for %s is too long, or its token has a control character",
					 json_object_iter_key(at));
		LIST_PUSH(keyring, ((struct kubelet_login){ pattern_of(json_object_iter_key(at)), found, first }));
		found = (struct credentials){ 0 };
	}
	if (keyring->count > first)
		qsort(keyring->items + first, keyring->count - first, sizeof(*keyring->items), compare_patterns);
	return true;
}

const struct credentials *kubelet_keyring_next(const struct kubelet_keyring *keyring, const struct reference *image,
					       size_t *at)
{
	while (*at < keyring->count) {
		const struct kubelet_login *login = &keyring->items[(*at)++];

		if (kubelet_pattern_matches(login->pattern, image))
			return &login->credentials;
	}
	return NULL;
}

void kubelet_keyring_release(struct kubelet_keyring *keyring)
{
	for (size_t i = 0; i < keyring->count; i++) {
		free(keyring->items[i].pattern);
		credentials_release(&keyring->items[i].credentials);
	}
	free(keyring->items);
	*keyring = (struct kubelet_keyring){ 0 };
}
