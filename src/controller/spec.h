/* A Dataset's spec has the keys of the option tables, in camelCase. This reads one, and gives its schema. */
#pragma once

#include "databake/k8s/build_job.h"

/* Starts zeroed. */
struct spec {
	struct build_options build;
	struct k8s_job_options job;
	const char *schedule; /* borrowed from the JSON; NULL if there is none */
	bool preloads;
	struct strings preload_nodes; /* KEY=VALUE */
};

/* Reads no file and no variable. Failures are ERROR_USAGE, and name the key. */
bool spec_read(struct spec *spec, const json_t *json, struct error *err);
void spec_release(struct spec *spec);
/* A new OpenAPI schema. */
json_t *spec_schema(void);
