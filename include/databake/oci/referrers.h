/* A referrer is a manifest that names another as its subject, as a signature does. Any thread may call. */
#pragma once

#include "databake/oci/manifest.h"

/* False when the manifest has no subject. */
bool manifest_subject(const json_t *manifest, struct digest *subject);
/* Whether an entry of an index, or of a list of referrers, names this digest. */
bool entry_has_digest(const json_t *entry, const struct digest *digest);
