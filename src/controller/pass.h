/*
 * A pass brings one Dataset a step nearer to its spec. A build is first recorded in the status, by a write that fails
 * if the Dataset has changed, and only a later pass makes its Jobs, under names that follow from that record. So no
 * crash and no stale view leads to a second build.
 */
#pragma once

#include "children.h"

#define STATE_RUNNING "Running"
#define STATE_SUCCEEDED "Succeeded"
#define STATE_FAILED "Failed"

struct pass {
	const struct api *api;
	struct mirror *mirror;
	struct event_log *log;
	struct family *family;
	struct parent parent;
	json_t *status; /* as it is to be; owned */
	char *waiting;  /* why a running build does not get on, or NULL; owned */
};

/* pass.c */

/* False if it should be tried again later. */
bool pass_run(const struct api *api, struct mirror *mirror, struct event_log *log, struct family *family,
	      struct error *err);
/* An object that exists already, or is gone already, is no failure. The first takes `object`, which is NULL if *err is
 * set. */
bool pass_create(struct pass *pass, enum kind kind, json_t *object, struct error *err);
bool pass_delete(struct pass *pass, enum kind kind, const json_t *object, struct error *err);
bool pass_has_state(const struct pass *pass, const char *state);

/* builds.c */

/* Starts, follows or ends a build, and deletes the Jobs of earlier ones. */
bool builds_advance(struct pass *pass, struct error *err);
