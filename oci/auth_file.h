/* Docker's config.json and podman's auth.json, and the credential helpers that they name. */
#pragma once

#include "databake/oci/login.h"

/* Docker's own name for Docker Hub, in files and towards helpers. */
const char *auth_server_name(const char *host);

/* A member's text, found without regard to case as Docker finds it. NULL if it is absent or empty. */
const char *auth_text_member(const json_t *object, const char *name);

/* An empty text gives an empty object. NULL on failure. No error quotes the text. */
json_t *auth_file_parse(const char *text, struct error *err);
/* The helper that the file names for the host, or NULL. */
const char *auth_file_helper(const json_t *file, const char *host);
/* Leaves `login` empty when the file has none for that repository. */
bool auth_file_find(const json_t *file, const char *host, const char *repository, struct login *login,
		    struct error *err);
/* Whether any entry for the host was there. */
bool auth_file_remove(json_t *file, const char *host);
/* A NULL login leaves the empty entry that marks one kept by a helper. */
void auth_file_add(json_t *file, const char *host, const struct login *login);

/* A number that changes whenever the content is replaced. 0 for NULL. */
unsigned store_credentials_version(const struct store_credentials *credentials);
/* Leaves `login` empty when they have none for that repository. */
bool store_credentials_find(struct store_credentials *credentials, const char *host, const char *repository,
			    struct login *login, struct error *err);

/* These run docker-credential-NAME. A helper that has no such login leaves `login` empty. */
bool helper_get(const char *name, const char *host, struct login *login, const struct environment *environment,
		struct error *err);
bool helper_store(const char *name, const char *host, const struct login *login, const struct environment *environment,
		  struct error *err);
bool helper_erase(const char *name, const char *host, const struct environment *environment, struct error *err);
