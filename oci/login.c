/* Chooses the credentials of a registry's requests, and looks for others after a refusal. */
#include <string.h>

#include "auth_file.h"
#include "databake/base/cancel.h"
#include "registry.h"

/* A helper may give a new password at every call, which must not make a refused call go on for ever. */
#define REREADS 2
/* Hundreds of blocked readers share one look at the files and helpers. */
#define REREAD_PAUSE_SECONDS 0.25

static void use(struct registry *registry, struct credentials *found)
{
	struct credentials old = registry->credentials;

	if (!credentials_equal(&old, found)) {
		registry->login.number++;
		free(TAKE(registry->refresh_token));
		auth_forget_tokens(registry);
	}
	registry->credentials = *found;
	*found = old;
}

static bool list_was_replaced(const struct registry *registry)
{
	return registry->credentials_version != store_credentials_version(registry->store.options.credentials);
}

static void take_from_list(struct registry *registry, const struct credentials *kept, size_t index)
{
	struct store_credentials *list = registry->store.options.credentials;
	struct login *login = &registry->login;
	SCOPED(credentials) found = { 0 };

	registry->credentials_version = store_credentials_version(list);
	login->count = store_credentials_find(list, &registry->store.reference, kept, &index, &found);
	login->index = index;
	use(registry, &found);
}

static bool read_stored(struct registry *registry, struct error *err)
{
	const struct reference *name = &registry->store.reference;
	SCOPED(credentials) found = { 0 };

	if (!credentials_find(&found, name->host, name->repository, &registry->store.options, err))
		return login_await_renewal(registry, err);
	registry->login.read_at = clock_seconds();
	use(registry, &found);
	return true;
}

bool login_is_current(const struct registry *registry)
{
	return registry->credentials_given || (registry->credentials_read && !list_was_replaced(registry));
}

bool login_refresh(struct registry *registry, struct error *err)
{
	if (login_is_current(registry))
		return true;
	/* The login in use stays while the list has it, whatever other pods do with their Secrets. */
	if (registry->store.options.credentials)
		take_from_list(registry, &registry->credentials, 0);
	else if (!read_stored(registry, err))
		return false;
	return registry->credentials_read = true;
}

/* A cloud's credentials last hours, and a push or a mount longer. So they are read again, in case they are new. */
static bool read_again(struct registry *registry, struct error *err)
{
	const struct login *login = &registry->login;

	return (login->renewal_expected && clock_seconds() < login->read_at + REREAD_PAUSE_SECONDS) ||
	       read_stored(registry, err);
}

bool login_replace(struct registry *registry, struct login_attempt *attempt, bool *replaced, struct error *err)
{
	struct login *login = &registry->login;
	size_t limit = login->count + REREADS;

	*replaced = false;
	if (registry->credentials_given || attempt->exhausted)
		return true;
	if (!login_refresh(registry, err))
		return false;
	/* Otherwise another thread has met the same refusal first. */
	if (attempt->number == login->number) {
		if (registry->store.options.credentials) {
			/* The list is a ring, so a call that all of them fail leaves it where it was. */
			take_from_list(registry, NULL, login->index + 1);
			limit = login->count ? login->count - 1 : 0;
		} else if (!read_again(registry, err)) {
			return false;
		}
	}
	*replaced = attempt->number != login->number && attempt->changes++ < limit;
	attempt->exhausted = !*replaced;
	return true;
}

bool login_await_renewal(const struct registry *registry, struct error *err)
{
	if (registry->login.renewal_expected && err->kind != ERROR_CANCELLED)
		err->kind = ERROR_TRANSIENT;
	return false;
}

void credentials_expect_renewal(struct store *store)
{
	struct registry *registry = (struct registry *)store;

	if (store->reference.layout)
		return;
	pthread_mutex_lock(&registry->session_lock);
	registry->login.renewal_expected = true;
	pthread_mutex_unlock(&registry->session_lock);
}

bool login_explain(const struct registry *registry, struct error *err)
{
	const char *host = registry->store.reference.host, *origin = registry->credentials.origin;
	const char *hint = registry->vendor->repository_hint;

	if (registry->store.options.credentials && !registry->login.count && !registry->credentials_given)
		return error_hint(err, "give it a pull secret that has an entry for %s", host);
	if (registry->store.options.credentials || registry->credentials_given)
		return error_hint(err, "check the user name and the password or token");
	if (credentials_are_withheld(host, &registry->store.options))
		return error_hint(err,
				  "DATABAKE_PASSWORD goes to one registry, and was not sent to this one: set "
				  "DATABAKE_REGISTRY=%s if it is meant for it, or else run `databake login %s`",
				  host, host);
	if (credentials_are_empty(&registry->credentials))
		return error_hint(err, "run `databake login %s`, or set DATABAKE_USERNAME and DATABAKE_PASSWORD", host);
	return error_hint(err,
			  "check that the credentials from %s are current and may %s this repository, or run `databake "
			  "login %s`%s%s",
			  origin, registry->writing ? "push to" : "read", host, hint ? "; " : "", hint ? hint : "");
}
