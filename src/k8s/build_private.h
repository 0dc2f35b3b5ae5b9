/* The internals of k8s_build_jobs(). Any thread may call. */
#pragma once

#include "databake/k8s/build_job.h"

#define RECIPE_DIR "/recipe"
#define RECIPE_NAME "databake.yaml"
#define CLAIM_DIR "/claims"
#define SCRATCH_DIR "/scratch"
/* `kubectl apply` copies a whole object into an annotation, and those may take 256 KiB in all. */
#define POD_FILES_LIMIT (128 * KiB)

/*
 * The configuration of a build as the pods see it: the recipe, the files that it names and the claims that it mounts.
 * The pods get the files as they would from a ConfigMap, but through annotations of the Job (see mount_files()). It
 * starts zeroed and owns its members.
 */
struct pod_files {
	json_t *recipe;
	json_t *files;               /* path beneath RECIPE_DIR to text, the recipe's own included */
	json_t *claims;              /* name to whether it is written to */
	char *output, *output_claim; /* NULL unless the image goes to a layout */
	bool reads_no_file;
	char *variable; /* one that the pods' environment must give, or NULL */
};
bool pod_files_build(struct pod_files *pod_files, const struct k8s_build *build, struct error *err);
void pod_files_release(struct pod_files *pod_files);

/* Whether a URL anywhere in `text` has credentials or a query that may be a secret, and is not a ${VARIABLE}. */
bool holds_secret_url(const char *text);
bool is_secret_header(const char *header);
/* The first ${NAME} with no default, as a new text, or NULL. */
char *needed_variable(const char *text);
