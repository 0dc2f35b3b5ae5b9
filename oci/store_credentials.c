#include "databake/oci/store_credentials.h"

#include <pthread.h>
#include <string.h>

#include "auth_file.h"
#include "kubelet_match.h"

/* Of the logins for one repository. Each costs a request when it is refused. */
#define LOGINS_LIMIT 64

/* Holds a password for any registry, or a keyring, or neither. */
struct store_credentials {
	pthread_mutex_t lock;
	struct credentials password;
	struct kubelet_keyring keyring;
	struct digest content; /* of what the caller gave */
	_Atomic unsigned version;
	_Atomic bool ends_anonymously;
};

struct store_credentials *store_credentials_open(void)
{
	struct store_credentials *credentials = NEW(struct store_credentials);

	pthread_mutex_init(&credentials->lock, NULL);
	return credentials;
}

void store_credentials_close(struct store_credentials *credentials)
{
	credentials_release(&credentials->password);
	kubelet_keyring_release(&credentials->keyring);
	pthread_mutex_destroy(&credentials->lock);
	free(credentials);
}

/* Takes `password` and `keyring`. The same content again leaves each store with the login that works for it. */
static void replace(struct store_credentials *credentials, struct credentials password, struct kubelet_keyring keyring,
		    struct digest content)
{
	pthread_mutex_lock(&credentials->lock);
	credentials->version +=
		!digest_equal(&content, &credentials->content) || !credentials_equal(&password, &credentials->password);
	credentials_release(&credentials->password);
	kubelet_keyring_release(&credentials->keyring);
	credentials->password = password;
	credentials->keyring = keyring;
	credentials->content = content;
	pthread_mutex_unlock(&credentials->lock);
}

void store_credentials_set_password(struct store_credentials *credentials, const char *user, const char *password)
{
	struct credentials given = { 0 };

	credentials_set(&given, user, password);
	replace(credentials, given, (struct kubelet_keyring){ 0 }, (struct digest){ 0 });
}

bool store_credentials_set_configs(struct store_credentials *credentials, const char *const *texts, size_t count,
				   struct error *err)
{
	struct kubelet_keyring keyring = { 0 };
	struct sha256 content;

	sha256_begin(&content);
	for (size_t i = 0; i < count; i++) {
		AUTO_JSON json_t *config = auth_file_parse(texts[i] ? texts[i] : "", err);

		if (!config || !kubelet_keyring_add(&keyring, auth_file_entries(config), err)) {
			kubelet_keyring_release(&keyring);
			error_wrap(err, "the pull secret");
			return error_hint(err, "make it again, with `kubectl create secret docker-registry`");
		}
		sha256_add_text(&content, texts[i]);
	}
	replace(credentials, (struct credentials){ 0 }, keyring, sha256_end(&content));
	return true;
}

void store_credentials_end_anonymously(struct store_credentials *credentials)
{
	credentials->ends_anonymously = true;
}

unsigned store_credentials_version(const struct store_credentials *credentials)
{
	return credentials ? credentials->version : 0;
}

static bool is_among(const struct credentials *const *logins, size_t count, const struct credentials *login)
{
	for (size_t i = 0; i < count; i++)
		if (credentials_equal(logins[i], login))
			return true;
	return false;
}

size_t store_credentials_find(struct store_credentials *credentials, const struct reference *image, size_t index,
			      struct credentials *found)
{
	static const struct credentials nobody;
	const struct credentials *logins[LOGINS_LIMIT + 1], *login;
	size_t count = 0, at = 0;

	pthread_mutex_lock(&credentials->lock);
	if (!credentials_are_empty(&credentials->password))
		logins[count++] = &credentials->password;
	while (count < LOGINS_LIMIT && (login = kubelet_keyring_next(&credentials->keyring, image, &at)))
		if (!is_among(logins, count, login))
			logins[count++] = login;
	if (count && credentials->ends_anonymously)
		logins[count++] = &nobody;
	if (count)
		*found = credentials_copy(logins[index < count ? index : 0]);
	pthread_mutex_unlock(&credentials->lock);
	return count;
}
