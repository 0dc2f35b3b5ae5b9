/*
 * These functions find and check cosign's signatures of a manifest. They ask only the store that holds it: no
 * transparency log and no certificate authority. Any thread may call.
 */
#pragma once

#include "databake/oci/public_keys.h"
#include "databake/oci/store.h"

/* What a statement must claim to be a signature. */
#define SIGNATURE_PREDICATE "https://sigstore.dev/cosign/sign/v1"

/* From worst to best. */
enum signature_state {
	SIGNATURE_NONE,
	SIGNATURE_MISPLACED, /* it is stored as this manifest's, but signs another */
	SIGNATURE_UNTRUSTED, /* it names this manifest, but none of the keys made it */
	SIGNATURE_TRUSTED,
};

/*
 * Raises *state to that of the best signature of `subject`. Without keys, the first that names it is enough. It fails
 * only if it found none that good, and the store would not give all there may be.
 */
bool signature_find(struct store *store, const struct digest *subject, const struct public_keys *keys,
		    enum signature_state *state, struct error *err);
/* Whether signature_find() can find no better one. */
bool signature_suffices(enum signature_state state, const struct public_keys *keys);

/* cosign 3's form: a Sigstore bundle, which holds a signed in-toto statement. */
enum signature_state signature_of_bundle(const struct buffer *bundle, const struct digest *subject,
					 const struct public_keys *keys);
/* The older form: a "simple signing" payload, and its signature in base64. */
enum signature_state signature_of_payload(const struct buffer *payload, const char *signature,
					  const struct digest *subject, const struct public_keys *keys);
