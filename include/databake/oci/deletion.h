/*
 * The steps by which `rm` and `prune` delete. They do as they are told: the caller has worked out what may go. Unlike
 * store_remove(), they say why they failed. A set is a JSON object whose keys are digests. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* Fails if the registry refuses deletions to these credentials. It deletes nothing. */
bool registry_check_delete(struct store *store, struct error *err);
/* Deletes the manifest, and with it every tag that names it. One that is gone already is no failure. */
bool registry_delete_manifest(struct store *store, const struct digest *digest, struct error *err);
/* Deletes the tag alone. Many registries cannot, and then *is_supported turns false; while it is, nothing is sent. */
bool registry_delete_tag(struct store *store, const char *tag, atomic_bool *is_supported, struct error *err);

struct layout_use {
	bool is_alone;    /* no other process of this machine writes to it, or can start to until the store is closed */
	bool is_on_share; /* other machines may write to it unseen */
};
/* Tries to get an existing layout for this store alone. It does not wait for other writers. */
bool layout_reserve(struct store *store, struct layout_use *use, struct error *err);
/*
 * In one write of index.json, drops each tag of the object `tags` that still names the digest that is given for it, and
 * the entries with no name whose digests are in the set `manifests`.
 */
bool layout_drop_entries(struct store *store, const json_t *tags, const json_t *manifests, struct error *err);

struct sweep {
	const json_t *needed; /* the set of blobs that stay */
	const json_t *unused; /* a set of blobs that go, unless they are needed */
	bool takes_all;       /* so do all others, but on a share only once they are a day old */
	bool is_dry_run;
	uint64_t bytes; /* counts what goes */
};
bool layout_sweep(struct store *store, struct sweep *sweep, struct error *err);
