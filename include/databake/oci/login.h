/* Saved registry logins, in the files and credential helpers that Docker and podman use. */
#pragma once

#include "databake/oci/store.h"

/* Owns its texts, each of which may be NULL. Starts zeroed. */
struct login {
	char *user, *password;
	char *identity_token; /* exchanged for bearer tokens */
	char *registry_token; /* a ready bearer token */
	char *origin;         /* where it was found, for messages */
};
bool login_is_empty(const struct login *login);
/* The user "<token>" marks the secret as an identity token. */
void login_set(struct login *login, const char *user, const char *secret);
void login_release(struct login *login);

/* As `login_host` of struct store_options: no host gets the variables' login, unless DATABAKE_REGISTRY names it. */
#define LOGIN_HOST_UNCLEAR ""
/* Whether DATABAKE_PASSWORD is set, and is kept from this host. */
bool login_is_withheld(const char *host, const struct store_options *options);

/* Hosts are normalised, as by reference_parse_host(). Finding none is no failure. `repository` may be NULL. */
bool login_find(struct login *login, const char *host, const char *repository, const struct store_options *options,
		struct error *err);
/* Asks the registry. *needed is false when it lets everyone in, so that nothing was proved. */
bool login_check(const struct login *login, const char *host, const struct store_options *options, bool *needed,
		 struct error *err);
/* Returns where it went, which the caller frees; NULL on failure. */
char *login_save(const struct login *login, const char *host, const struct environment *environment, struct error *err);
/* Removes it from every place that login_find() reads, and adds those that had it to `places`. */
bool login_remove(const char *host, struct strings *places, const struct environment *environment, struct error *err);
