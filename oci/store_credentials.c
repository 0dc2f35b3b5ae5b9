#include "databake/oci/store_credentials.h"

#include <pthread.h>
#include <string.h>

#include "auth_file.h"
#include "kubelet_match.h"

/* Of one Secret's logins for a repository. Each costs a request when it is refused. */
#define LOGINS_LIMIT 8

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

struct logins {
	const struct credentials **items;
	size_t count, capacity;
};

static size_t position_of(const struct logins *logins, const struct credentials *login)
{
	size_t position = 0;

	while (position < logins->count && !credentials_equal(logins->items[position], login))
		position++;
	return position;
}

static void list_logins(const struct store_credentials *credentials, const struct reference *image,
			struct logins *logins)
{
	static const struct credentials nobody;
	const struct credentials *login;
	size_t at = 0, config = 0, of_config = 0;

	if (!credentials_are_empty(&credentials->password))
		LIST_PUSH(logins, &credentials->password);
	while ((login = kubelet_keyring_next(&credentials->keyring, image, &at))) {
		of_config = credentials->keyring.items[at - 1].config == config ? of_config + 1 : 1;
		config = credentials->keyring.items[at - 1].config;
		if (of_config <= LOGINS_LIMIT && position_of(logins, login) == logins->count)
			LIST_PUSH(logins, login);
	}
	if (logins->count && credentials->ends_anonymously)
		LIST_PUSH(logins, &nobody);
}

size_t store_credentials_find(struct store_credentials *credentials, const struct reference *image,
			      const struct credentials *kept, size_t *index, struct credentials *found)
{
	struct logins logins = { 0 };

	pthread_mutex_lock(&credentials->lock);
	list_logins(credentials, image, &logins);
	if (kept && !credentials_are_empty(kept))
		*index = position_of(&logins, kept);
	if (*index >= logins.count)
		*index = 0;
	if (logins.count)
		*found = credentials_copy(logins.items[*index]);
	pthread_mutex_unlock(&credentials->lock);
	free(logins.items);
	return logins.count;
}
