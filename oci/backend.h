/*
 * A store has one of two backends, a registry or a layout, and these are the operations that each implements. store.c
 * checks the arguments and builds the rest of store.h on them.
 */
#pragma once

#include "databake/oci/referrers.h"
#include "databake/oci/store.h"

/* Other tools go a little past what every registry takes. */
#define MANIFEST_READ_LIMIT (8 * MiB)
/* Of memory, for a layout's index or all pages of a registry's list: some millions of tags. */
#define LIST_WEIGHT_LIMIT (512 * MiB)

struct store_ops {
	bool (*check_write)(struct store *self, struct error *err);
	bool (*has_blob)(struct store *self, const struct descriptor *blob, bool *present, struct error *err);
	bool (*lists_blob)(struct store *self, const struct descriptor *blob, bool *present, struct error *err);
	/* `holder` may be NULL. Otherwise it has the blob, and the store may link to that instead of taking bytes. */
	bool (*put_blob)(struct store *self, struct blob_maker *maker, const struct store *holder, struct error *err);
	struct reader *(*read_blob)(struct store *self, const struct descriptor *blob, uint64_t offset, uint64_t length,
				    struct error *err);
	/* NULL where read_blob() does as well. */
	struct reader *(*read_range)(struct store *self, const struct descriptor *blob, uint64_t offset,
				     uint64_t length, double until, struct error *err);
	bool (*start_range)(struct store *self, struct store_range *range); /* may be NULL */
	bool (*get_manifest)(struct store *self, const char *name, struct document *manifest, struct error *err);
	bool (*put_manifest)(struct store *self, const char *tag, const struct document *manifest, struct error *err);
	void (*remove)(struct store *self, struct removal *removals, size_t count);
	/* Appends descriptors. Those of other types may be among them. */
	bool (*referrers)(struct store *self, const struct digest *subject, json_t *found, struct error *err);
	bool (*list_tags)(struct store *self, struct strings *tags, struct error *err);
	void (*release)(struct store *self); /* all but the struct itself */
};

struct store {
	const struct store_ops *ops;
	struct reference reference;
	struct store_options options;
	struct store_limits limits;
	struct mirrors *mirrors; /* may be NULL */
};

struct store *layout_open(const struct reference *reference, const struct store_options *options);
/* The repository may be NULL, for requests that concern the whole registry. */
struct store *registry_open(const struct reference *reference, const struct store_options *options);
void store_init(struct store *store, const struct store_ops *ops, const struct reference *reference,
		const struct store_options *options);

/* As store_put_bytes(), but does not ask first. */
bool store_send_bytes(struct store *store, const struct descriptor *blob, const void *data, struct error *err);

/* How a list of referrers describes a manifest, as a new reference. */
json_t *referrer_entry(const struct document *manifest);
