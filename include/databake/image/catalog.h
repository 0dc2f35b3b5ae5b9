/*
 * The catalog tells which tags of a store name datasets, and which only serve another tag. The caller owns the lists
 * that it fills. It fails if the store cannot list its tags. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* On a build's checkpoint and on a finished shard: the tag that it was written for. */
#define ANNOTATION_CHECKPOINT "io.databake.checkpoint"
#define CHECKPOINT_PREFIX "checkpoint-"
/* Two owners may get the same tag name, such as the tag "v1.0-of-2" and shard 0 of 2 of "v1". */
#define ANNOTATION_OWNER "io.databake.checkpoint.owner"
/* The Unix time up to which its writer counts as running, or a shard as awaited. `prune` leaves it until then. */
#define ANNOTATION_ACTIVE_UNTIL "io.databake.active-until"

/* On an empty index that a removal keeps under a tag until it has finished: the manifests that are to go, as JSON. */
#define ANNOTATION_JOURNAL "io.databake.removing"
#define JOURNAL_PREFIX "removing-"

/*
 * A tag attaches a manifest to another if it is sha256-HEX, which lists referrers, or the same with an ending that
 * cosign gave its signatures before version 3. These are the endings, "" among them, and then NULL.
 */
extern const char *const attachment_suffixes[];
/* The caller frees it. */
char *attachment_tag(const struct digest *subject, const char *suffix);
/* Whether the tag, by its name and by what it names, is of that kind. */
bool attachment_subject(const char *tag, const struct document *manifest, struct digest *subject);

/* Whether the tag matches one of the globs, or there are none. */
bool tag_matches(const struct strings *globs, const char *tag);
/* Seconds since 1970, as 2026-01-31T02:00:00Z in a new JSON string; JSON null for 0, which stands for an unknown time.
 */
json_t *json_of_build_time(double seconds);

/* Adds its tags in order, without those that only serve another: siblings, attachments, checkpoints and the like. */
bool catalog_tags(struct store *store, struct strings *tags, struct error *err);
/* The same by their names alone, in one request. It may leave out a dataset, so it is only for hints. */
bool catalog_guess_tags(struct store *store, struct strings *tags, struct error *err);
/*
 * The provenance refers to TAG, so the description of a sibling gets that of the TAG that names it. Where there is
 * none to be had, it stays as it is. `tag` may be NULL.
 */
void catalog_borrow_provenance(json_t *description, struct store *store, const char *tag);
