/*
 * An auth file is Docker's config.json or podman's auth.json. This module reads and edits one in memory, and runs the
 * credential helpers that it names. The caller owns the JSON.
 */
#pragma once

#include "databake/oci/credentials.h"

/* Docker's own name for Docker Hub, in files and towards helpers. */
const char *auth_server_name(const char *host);

/* Either may be NULL. */
bool auth_same_text(const char *a, const char *b);
/* A member's text, found without regard to case as Docker finds it. NULL if it is absent or empty. */
const char *auth_text_member(const json_t *object, const char *name);

/* An empty text gives an empty object. NULL on failure. No error quotes the text. */
json_t *auth_file_parse(const char *text, struct error *err);
/* The object that maps keys to entries, which the old ~/.dockercfg has at the top. */
json_t *auth_file_entries(const json_t *file);
bool auth_file_read_entry(const json_t *entry, struct credentials *credentials, struct error *err);
/* As the kubelet reads "*.example.com": a star stays within one label, and the port is no pattern. Ignores a path. */
bool auth_pattern_covers_host(const char *name, const char *host);
/* The helper that the file names for the host, or NULL. */
const char *auth_file_helper(const json_t *file, const char *host);
/* Leaves `credentials` empty when the file has none for that repository. */
bool auth_file_find(const json_t *file, const char *host, const char *repository, struct credentials *credentials,
		    struct error *err);
/* Whether any entry for the host was there. */
bool auth_file_remove(json_t *file, const char *host);
/* NULL credentials leave the empty entry that marks those kept by a helper. */
void auth_file_add(json_t *file, const char *host, const struct credentials *credentials);

/* A number that changes whenever the content is replaced. 0 for NULL. */
unsigned store_credentials_version(const struct store_credentials *credentials);
/*
 * Returns how many logins they have for the repository. It gives the one that equals `kept`, or without that the one at
 * *index, or else the first, and sets *index to its place.
 */
size_t store_credentials_find(struct store_credentials *credentials, const struct reference *image,
			      const struct credentials *kept, size_t *index, struct credentials *found);

/* These run docker-credential-NAME. A helper that has no such credentials leaves `credentials` empty. */
bool helper_get(const char *name, const char *host, struct credentials *credentials,
		const struct environment *environment, struct error *err);
bool helper_store(const char *name, const char *host, const struct credentials *credentials,
		  const struct environment *environment, struct error *err);
bool helper_erase(const char *name, const char *host, const struct environment *environment, struct error *err);
