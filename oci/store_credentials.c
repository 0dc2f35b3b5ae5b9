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
	struct store_credentials *self = NEW(struct store_credentials);

	pthread_mutex_init(&self->lock, NULL);
	return self;
}

/* Takes `config`. */
static void replace(struct store_credentials *self, const char *user, const char *password, json_t *config)
{
	pthread_mutex_lock(&self->lock);
	free(self->user);
	free(self->password);
	json_decref(self->config);
	self->user = string_copy(user);
	self->password = string_copy(password);
	self->config = config;
	self->version++;
	pthread_mutex_unlock(&self->lock);
}

void store_credentials_close(struct store_credentials *self)
{
	replace(self, NULL, NULL, NULL);
	pthread_mutex_destroy(&self->lock);
	free(self);
}

void store_credentials_set_password(struct store_credentials *self, const char *user, const char *password)
{
	replace(self, user, password, NULL);
}

bool store_credentials_set_config(struct store_credentials *self, const char *text, struct error *err)
{
	json_t *config = auth_file_parse(text, err);

	if (!config)
		return error_wrap(err, "the Docker config");
	replace(self, NULL, NULL, config);
	return true;
}

unsigned store_credentials_version(const struct store_credentials *self)
{
	return self ? self->version : 0;
}

bool store_credentials_find(struct store_credentials *self, const char *host, const char *repository,
			    struct credentials *credentials, struct error *err)
{
	bool valid = true;

	pthread_mutex_lock(&self->lock);
	if (self->password)
		credentials_set(credentials, self->user, self->password);
	else
		valid = auth_file_find(self->config, host, repository, credentials, err);
	pthread_mutex_unlock(&self->lock);
	return valid || error_wrap(err, "the Docker config");
}
