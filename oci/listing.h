/* What a snapshot needs of the two kinds of store, beyond their common operations. */
#pragma once

#include "backend.h"

/*
 * As registry_referrers(), but it reads the fallback tag from `tags`. It sets *lacks_api once the registry has shown
 * that, and then asks no more.
 */
bool registry_find_referrers(struct store *self, struct store *tags, atomic_bool *lacks_api,
			     const struct digest *subject, json_t *found, struct error *err);

/*
 * Reads all of index.json at once. `tagged` gets the entries by their tags, `untagged` the others, and `referrers` an
 * array for each subject.
 */
bool layout_read_entries(struct store *self, json_t *tagged, json_t *untagged, json_t *referrers, struct error *err);

/* The layout's entry for a tag, if `store` is a snapshot; *entry is NULL if it has none. */
bool snapshot_find_entry(const struct store *store, const char *tag, const json_t **entry);
