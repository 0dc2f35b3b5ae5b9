/*
 * Mirrors carry a registry's blobs. Manifests always come from the registry itself, which so decides what a tag means
 * and who may read it. A mirror gets no login but one that is meant for its own host. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* Applies the hosts.toml of a registry's store. A file that cannot be used is a warning. */
struct mirrors *mirrors_open(struct store *registry);
/* After the registry has been released. Takes NULL. */
void mirrors_close(struct mirrors *mirrors);
/* As store_read_range(), or with an `until` of 0 as store_read_blob(). After a fault it goes on from the next host. */
struct reader *mirrors_read(struct mirrors *mirrors, const struct descriptor *blob, struct byte_range range,
			    double until, struct error *err);
/* The store that background ranges should go to now. */
struct store *mirrors_choose(struct mirrors *mirrors);
bool mirrors_report_damage(struct mirrors *mirrors);
