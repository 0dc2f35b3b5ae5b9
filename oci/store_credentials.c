#include "databake/oci/store_credentials.h"

#include <pthread.h>

#include "auth_file.h"

/* Holds a user and password, or a config file, or neither. */
struct store_credentials {
	pthread_mutex_t lock;
	char *user, *password;
	json_t *config;
	_Atomic unsigned version;
};

struct store_credentials *store_credentials_open(void)
{
	struct store_credentials *credentials = NEW(struct store_credentials);

	pthread_mutex_init(&credentials->lock, NULL);
	return credentials;
}

/* Takes `config`. */
static void replace(struct store_credentials *credentials, const char *user, const char *password, json_t *config)
{
	pthread_mutex_lock(&credentials->lock);
	free(credentials->user);
	free(credentials->password);
	json_decref(credentials->config);
	credentials->user = string_copy(user);
	credentials->password = string_copy(password);
	credentials->config = config;
	credentials->version++;
	pthread_mutex_unlock(&credentials->lock);
}

void store_credentials_close(struct store_credentials *credentials)
{
	replace(credentials, NULL, NULL, NULL);
	pthread_mutex_destroy(&credentials->lock);
	free(credentials);
}

void store_credentials_set_password(struct store_credentials *credentials, const char *user, const char *password)
{
	replace(credentials, user, password, NULL);
}

bool store_credentials_set_config(struct store_credentials *credentials, const char *text, struct error *err)
{
	json_t *config = auth_file_parse(text, err);

	if (!config)
		return error_wrap(err, "the Docker config");
	replace(credentials, NULL, NULL, config);
	return true;
}

unsigned store_credentials_version(const struct store_credentials *credentials)
{
	return credentials ? credentials->version : 0;
}

bool store_credentials_find(struct store_credentials *credentials, const char *host, const char *repository,
			    struct credentials *found, struct error *err)
{
	bool valid = true;

	pthread_mutex_lock(&credentials->lock);
	if (credentials->password)
		credentials_set(found, credentials->user, credentials->password);
	else
		valid = auth_file_find(credentials->config, host, repository, found, err);
	pthread_mutex_unlock(&credentials->lock);
	return valid || error_wrap(err, "the Docker config");
}
