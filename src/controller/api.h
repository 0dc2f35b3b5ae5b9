/* The few requests that the controller makes of the API server. None is tried again here. Any thread may call. */
#pragma once

#include "databake/controller/controller.h"
#include "databake/k8s/pod.h"
#include "databake/oci/manifest.h"

#define DATASET_GROUP K8S_DRIVER
#define DATASET_VERSION "v1alpha1"

enum kind {
	KIND_DATASET,
	KIND_JOB,
	KIND_CRON_JOB,
	KIND_DAEMON_SET,
	KIND_POD,
	WATCHED_KINDS,
	KIND_EVENT = WATCHED_KINDS,
};

struct api {
	const struct controller_options *options;
	struct http_client *http;
};

/* The path of a kind's objects in a namespace, or in all if that is NULL, and then `rest`. The caller frees it. */
char *api_path(enum kind kind, const char *namespace, const char *rest);
/*
 * Returns the reply as a new reference. `body` may be NULL, and a PATCH is a server-side apply. After a refusal, errnum
 * is EEXIST for 409 and EINVAL for 422.
 */
json_t *api_call(const struct api *api, const char *method, const char *path, const json_t *body, struct error *err);

typedef bool api_event_visitor(void *context, const char *type, json_t *object, struct error *err);
/* Visits the events of one watch, until the server ends it. `path` has a query. */
bool api_watch(const struct api *api, const char *path, const char *version, api_event_visitor *visit, void *context,
	       struct error *err);

/* The string at a path of keys, or "". */
const char *text_at(const json_t *object, const char *path);
json_int_t number_at(const json_t *object, const char *path);
