/*
 * A snapshot is a store for work that reads a whole repository or layout. It lists the tags once, and remembers what
 * each names, so an absent tag costs no request and no tag seems to move. It can only be read. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* Small requests that are worth running at once, where thousands are needed. */
#define SNAPSHOT_THREADS 64

/* Fails if the tags cannot be listed. `store` must outlive the result, which store_close() ends. */
struct store *snapshot_open(struct store *store, struct error *err);
/* The descriptors that a layout lists without a valid tag, as an array that the snapshot owns. */
const json_t *snapshot_untagged(const struct store *snapshot);
