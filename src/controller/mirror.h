/*
 * The mirror holds the controller's view of the cluster: each Dataset, and the little that matters of the objects made
 * for it. A thread for each kind lists and watches. The view may lag, and the lag differs between kinds, but an object
 * never goes back to an earlier version. Any thread may call.
 */
#pragma once

#include "api.h"

/* On all that is made for a Dataset, its pods too: the Dataset's uid. */
#define OWNER_LABEL DATASET_GROUP "/dataset-uid"

struct mirror;
/* Both must outlive it. */
struct mirror *mirror_start(const struct api *api, struct event_log *log, struct error *err);
/* After cancellation. */
void mirror_stop(struct mirror *self);

/* What is known of one Dataset: for each kind, a mapping from names to objects. The caller owns these copies. */
struct family {
	char *key;
	json_t *objects[WATCHED_KINDS];
};
void family_release(struct family *family);

/* Waits for a family in which something has changed, once every kind has been listed. False when cancelled. */
bool mirror_next(struct mirror *self, struct family *family);
/* Has mirror_next() give this family again after a pause, which grows while `failed` stays true. */
void mirror_finish(struct mirror *self, const struct family *family, bool failed);
/* Takes in an object from the reply to a request. With a `family`, that gets it too. */
void mirror_note(struct mirror *self, enum kind kind, json_t *object, struct family *family);
