/*
 * Generates the two Kubernetes Jobs of a sharded build: one builds the shards, and the other assembles them
 * (docs/shards.md). Any thread may call.
 */
#pragma once

#include "databake/bake/build.h"
#include "databake/k8s/pod.h"

/* An unset text is NULL, and a zero number means its default. */
struct k8s_job_options {
	unsigned shards, parallelism, run_as;
	char *wait;
	char *name, *namespace;
	char *service_account, *registry_secret;
	char *cpu, *memory;
	struct strings env_secrets, node_selector;
};

extern const struct option k8s_job_option_table[];

struct k8s_build {
	const struct build_options *options; /* loaded with `keep_secrets` */
	const char *lock_path;               /* of a lock file to obey, or NULL */
	const char *source_date_epoch;       /* may be NULL */
	const char *databake_image;          /* NULL for the default */
	struct k8s_access access;
	/*
	 * The options are someone else's, so no file that they name is read. With no build id, the shards take their
	 * Job's uid. `assemble` does not wait, and leaves its result as its termination message.
	 */
	bool for_controller;
};

/* Each suits `check` of a struct option. */
bool k8s_check_job_name(const char *text, struct error *err);
bool k8s_check_quantity(const char *text, struct error *err);
bool k8s_check_memory(const char *text, struct error *err);

/*
 * A new object, {build_id, name, jobs: [the Indexed Job of shards, the Job that assembles]}. A path that only this
 * machine has, and a secret that would end up in the Jobs, are ERROR_USAGE.
 */
json_t *k8s_build_jobs(const struct k8s_job_options *job, const struct k8s_build *build, struct report *report,
		       struct error *err);
