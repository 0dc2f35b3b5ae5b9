/*
 * Whether an image is signed. A signature covers a root manifest, and so all that it names by digest: its manifests,
 * layers and check tables, and its sibling. Any thread may call.
 *
 * `root` must be the very manifest that the caller goes on to use, because a tag can move at any time. `tag` is the one
 * that the user wrote, or NULL. It only shortens the search for the image that a sibling belongs to.
 */
#pragma once

#include "databake/oci/signature.h"

/*
 * Succeeds if there are no keys, or if one of them has signed the image. A refusal is ERROR_FAILED with EKEYREJECTED.
 * Any other failure means that it could not tell.
 */
bool trust_check(struct store *store, const char *tag, const struct document *root, const struct public_keys *keys,
		 struct error *err);
/* Whether the image has a signature by anyone. Without a key, that proves nothing. */
bool trust_is_signed(struct store *store, const char *tag, const struct document *root, bool *is_signed,
		     struct error *err);
