/* The objects that are made for a Dataset, and what their status says. Each result is a new reference or text. */
#pragma once

#include "mirror.h"
#include "spec.h"

/* On a CronJob or DaemonSet: a hash of what was last applied. On a Job: the request that it builds, and its number. */
#define APPLIED_ANNOTATION DATASET_GROUP "/applied"
#define REQUEST_ANNOTATION DATASET_GROUP "/request"
#define NUMBER_ANNOTATION DATASET_GROUP "/build"

/* It borrows all of this. */
struct parent {
	const struct controller_options *options;
	const json_t *dataset;
	struct spec *spec;
	const char *request; /* a hash of all that, when it changes, calls for a new build */
};

/* The Dataset's name and a hash of its uid, then the suffix. */
char *child_name(const json_t *dataset, const char *format, ...) PRINTF_LIKE(2, 3);
/* A spec that cannot become these Jobs is ERROR_USAGE. The shards' Job has its own uid as the build's id. */
json_t *child_shards(const struct parent *parent, const char *name, json_int_t number, struct error *err);
json_t *child_assemble(const struct parent *parent, const char *build_id, json_int_t number, struct error *err);
json_t *child_cron_job(const struct parent *parent, bool suspended, struct error *err);
json_t *child_preload(const struct parent *parent, const char *reference);
/* One with the same `identity` has the same name, so it is recorded once. */
json_t *child_event(const json_t *dataset, const char *identity, bool is_warning, const char *reason,
		    const char *message);

const char *child_annotation(const json_t *child, const char *key);
/* Whether a Job has this condition. */
bool job_is(const json_t *job, const char *condition);
/*
 * The last words of the newest pod of `owner` that has ended, well or badly as `succeeded` says, or NULL. `pods` maps
 * names to pods.
 */
char *pods_last_words(json_t *pods, const json_t *owner, bool succeeded);
/* Why a pod of `owner` does not run, or NULL. */
char *pods_obstacle(json_t *pods, const json_t *owner);
