/*
 * The build record says what an image was built from, and when. It is an in-toto statement with SLSA provenance, stored
 * as a referrer of the image's index. One image has a record for each build that gave it a tag. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

#define MEDIA_IN_TOTO "application/vnd.in-toto+json"
#define ANNOTATION_CREATED "org.opencontainers.image.created"
/* Tells our statements from others of the same type. */
#define ANNOTATION_RECORD "io.databake.record"
/* The tags that the build wrote, with commas between. Records of the first releases lack it. */
#define ANNOTATION_RECORD_TAGS "io.databake.record.tags"

/*
 * The newest statement that databake attached to `subject`, as a new reference; ERROR_MISSING when there is none.
 * Sources are at predicate.buildDefinition.resolvedDependencies, each with `uri` and perhaps annotations.revision.
 */
json_t *provenance_get(struct store *store, const struct digest *subject, struct error *err);
/* The same for the record that provenance_choose() gives for this tag. */
json_t *provenance_get_for_tag(struct store *store, const struct digest *subject, const char *tag, struct error *err);
/* Fails as provenance_get() does, but reads no blob. */
bool provenance_exists(struct store *store, const struct digest *subject, struct error *err);

bool provenance_lists_tag(const json_t *record, const char *tag);
/* Of what store_referrers() gave: the newest record whose build wrote `tag`, or else the newest. `tag` may be NULL. */
const json_t *provenance_choose(const json_t *referrers, const char *tag);
/* The time of the build, in seconds since 1970, from a descriptor that provenance_choose() gave. */
bool provenance_time_of(const json_t *record, double *seconds);
/* The same from the store's list of referrers. ERROR_MISSING when there is no record. */
bool provenance_time(struct store *store, const struct digest *subject, const char *tag, double *seconds,
		     struct error *err);

/*
 * A marker is a tag on a record, such as built-20261230T021645.123456Z-TAG, by which the list of tags shows when TAG
 * was built. Markers sort by that time. Returns the TAG within a marker's name, or NULL for any other name.
 */
const char *provenance_marked_tag(const char *name);

/* All is borrowed. */
struct new_record {
	const json_t *predicate;
	const struct strings *tags; /* that the build writes in this store */
	bool moves_tag;             /* one of them is new, or names another image so far */
	const char *marked_tag;     /* the one that gets a marker, if the store takes it; may be NULL */
};
/*
 * Attaches a statement with the predicate and the present time to `subject`, which need not be stored yet. It adds none
 * if no tag moves and the newest has the same predicate.
 */
bool provenance_put(struct store *store, const struct descriptor *subject, const struct new_record *record,
		    struct error *err);
