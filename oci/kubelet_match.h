/* The kubelet's rules for which login belongs to an image. Any thread may call. */
#pragma once

#include <jansson.h>

#include "databake/oci/credentials.h"

/*
 * Whether HOST[:PORT][/PATH] covers the repository. Each label of the host may be a glob, the port must be the same,
 * and the path is a plain prefix.
 */
bool kubelet_pattern_matches(const char *pattern, const struct reference *image);

struct kubelet_login {
	char *pattern;
	struct credentials credentials;
	size_t config; /* the same for the logins of one kubelet_keyring_add() */
};
/* Logins, in the order in which they are tried. Starts zeroed. */
struct kubelet_keyring {
	struct kubelet_login *items;
	size_t count, capacity;
};
/* Adds the entries of a Docker config's "auths" after those that are there, the more specific ones first. */
bool kubelet_keyring_add(struct kubelet_keyring *keyring, json_t *entries, struct error *err);
/* The next login for the image from *at on, which moves past it. NULL at the end. */
const struct credentials *kubelet_keyring_next(const struct kubelet_keyring *keyring, const struct reference *image,
					       size_t *at);
void kubelet_keyring_release(struct kubelet_keyring *keyring);
