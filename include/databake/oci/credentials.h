/*
 * This module finds, saves and removes registry credentials, in the variables, files and credential helpers that Docker
 * and podman use. Any thread may call. No error quotes a secret.
 */
#pragma once

#include "databake/oci/store.h"

/* Owns its texts, each of which may be NULL. Starts zeroed. */
struct credentials {
	char *user, *password;
	char *identity_token; /* exchanged for bearer tokens */
	char *registry_token; /* a ready bearer token */
	char *origin;         /* where it was found, for messages */
};
bool credentials_are_empty(const struct credentials *credentials);
/* The user "<token>" marks the secret as an identity token. */
void credentials_set(struct credentials *credentials, const char *user, const char *secret);
/* Whether they are the same login, wherever they were found. */
bool credentials_equal(const struct credentials *a, const struct credentials *b);
struct credentials credentials_copy(const struct credentials *credentials);
void credentials_release(struct credentials *credentials);

/* As `credentials_host` of struct store_options: no host gets the variables' credentials, unless DATABAKE_REGISTRY
 * names it.
 */
#define CREDENTIALS_HOST_UNCLEAR ""
/* Whether DATABAKE_PASSWORD is set, and is kept from this host. */
bool credentials_are_withheld(const char *host, const struct store_options *options);

/* Hosts are normalised, as by reference_parse_host(). Finding none is no failure. `repository` may be NULL. */
bool credentials_find(struct credentials *credentials, const char *host, const char *repository,
		      const struct store_options *options, struct error *err);
/*
 * For a store that has been let in, and must outlive its credentials: from now on a 401 or 403 is retried like an
 * outage, and the credentials are read again meanwhile.
 */
void credentials_expect_renewal(struct store *store);
/* Asks the registry. *needed is false when it lets everyone in, so that nothing was proved. */
bool credentials_check(const struct credentials *credentials, const char *host, const struct store_options *options,
		       bool *needed, struct error *err);
/* Returns where it went, which the caller frees; NULL on failure. */
char *credentials_save(const struct credentials *credentials, const char *host, const struct environment *environment,
		       struct error *err);
/* Removes it from every place that credentials_find() reads, and adds those that had it to `places`. */
bool credentials_remove(const char *host, struct strings *places, const struct environment *environment,
			struct error *err);
