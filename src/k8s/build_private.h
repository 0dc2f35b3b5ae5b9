/* The parts of k8s_build_jobs(). */
#pragma once

#include "databake/k8s/build_job.h"

#define RECIPE_FOLDER "/recipe"
#define RECIPE_NAME "databake.yaml"
#define CLAIM_FOLDER "/claims"
#define SCRATCH_FOLDER "/scratch"
/* `kubectl apply` copies a whole object into an annotation, and those may take 256 KiB in all. */
#define CARGO_LIMIT (128 * KiB)

/* A build as the pods see it. Starts zeroed. */
struct cargo {
	json_t *recipe;
	json_t *files;               /* path beneath RECIPE_FOLDER to text, the recipe's own included */
	json_t *claims;              /* name to whether it is written to */
	char *output, *output_claim; /* NULL unless the image goes to a layout */
	char *variable;              /* one that the pods' environment must give, or NULL */
};
bool cargo_pack(struct cargo *cargo, const struct k8s_build *build, struct error *err);
void cargo_release(struct cargo *cargo);

/* Whether an address anywhere in `text` has a login or a query that may be a secret, and is not a ${VARIABLE}. */
bool holds_secret_address(const char *text);
bool is_secret_header(const char *header);
/* The first ${NAME} with no default, as a new text, or NULL. */
char *needed_variable(const char *text);
