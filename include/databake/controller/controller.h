/*
 * The controller turns Dataset objects into the Jobs and DaemonSets that `k8s build-job` and `k8s preload` print, and
 * reports on them (docs/datasets.md). All that it knows is in the API server, so it may be killed at any moment.
 */
#pragma once

#include "databake/net/http.h"
#include "databake/node/event_log.h"

struct controller_options {
	char *server, *token_file;
	char *databake_image;
	char *registry_ca;               /* a file whose certificates the build Jobs trust; may be NULL */
	struct strings plain_http_hosts; /* registries that have no TLS */
};

/* Runs until it is cancelled. `http` trusts the API server. */
bool controller_run(const struct controller_options *options, struct http_client *http, struct event_log *log,
		    struct error *err);
/* A new CustomResourceDefinition of the Dataset kind. */
json_t *controller_definition(void);
