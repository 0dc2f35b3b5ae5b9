/*
 * The internals of k8s_check(). A cluster_check is the state of one call, and collects its findings. One thread at a
 * time.
 */
#pragma once

#include "databake/base/buffer.h"
#include "databake/k8s/check.h"
#include "databake/k8s/pod.h"
#include "databake/oci/manifest.h"

/* Versions compare as numbers; 0 is unknown. */
#define RELEASE(major, minor, patch) ((major)*1000000U + (minor)*1000U + (patch))
#define KUBERNETES_WITH_GATE RELEASE(1, 31, 0)
#define KUBERNETES_WITH_SUB_PATH RELEASE(1, 33, 0)
#define KUBERNETES_GATE_ON RELEASE(1, 35, 0)
#define KUBERNETES_GATE_LOCKED RELEASE(1, 36, 0)

#define TRIAL_REFERENCE "example.invalid/dataset:1"
#define DRIVER_HINT "use the node driver, with `databake k8s attach --csi`"

/* Reads "v1.34.2-eks-1", "2.1.9+ds1" or "6.8". */
unsigned release_of(const char *text);

enum finding_status {
	FINDING_OK,
	FINDING_WARNING,
	FINDING_PROBLEM,
	FINDING_UNCHECKED,
};

struct cluster_check {
	const struct k8s_check_options *options;
	const json_t *dataset;
	struct report *report;
	json_t *findings;
	bool has_driver;      /* the cluster is known to have the node driver */
	bool through_driver;  /* the job's volume will be the driver's, so the runtime has no part in it */
	json_t *driver_nodes; /* owned: a key for each node on which the driver has registered. NULL if unknown. */
};

/* Nodes that differ only in name. The texts are never NULL. */
struct node_group {
	const char *runtime, *kubelet, *kernel;
	uint64_t disk; /* the kubelet's own, which may not be the one for images; 0 is unknown */
	json_t *names; /* owned */
};
struct node_groups {
	struct node_group *items;
	size_t count, capacity;
};
/* `listing` is kubectl's answer, which is cut up and borrowed. Leaves out nodes that take no training job. */
void node_groups_parse(struct node_groups *groups, char *listing, bool selected);
void node_groups_release(struct node_groups *groups);

/* `nodes` and `hint` may be NULL. Groups of nodes that get the same message share one finding. */
void add_finding(struct cluster_check *state, const char *check, enum finding_status status,
		 const struct node_group *nodes, const char *hint, const char *format, ...) PRINTF_LIKE(6, 7);

/* `arguments` ends with NULL; `input` may be NULL. The error is what kubectl complained of. */
bool kubectl_run(const struct cluster_check *state, const char *const *arguments, const json_t *input,
		 struct buffer *output, struct error *err);
json_t *kubectl_json(const struct cluster_check *state, const char *const *arguments, const json_t *input,
		     struct error *err);
/* GETs a path of the API server. */
json_t *kubectl_raw(const struct cluster_check *state, const char *path, struct error *err);

/*
 * A pod as the API server would store it. Its one volume is {type: source}, unless `type` is NULL. Takes `source`.
 * `label`, if given, is set to "true".
 */
json_t *try_pod(const struct cluster_check *state, const char *type, json_t *source, const char *label,
		struct error *err);
/* The same with an image volume of the dataset. */
json_t *try_image_volume(const struct cluster_check *state, const char *label, struct error *err);
/* Whether an admission policy has made the pod's volume the node driver's. `pod` may be NULL. */
bool has_driver_volume(const json_t *pod);

/* Sets the state's last three fields, so it comes first. */
void check_driver(struct cluster_check *state);
void check_driver_nodes(struct cluster_check *state, const struct node_group *group);
void check_nodes(struct cluster_check *state);
/* `stats` is the summary of one of the group's kubelets, or NULL. */
void check_disk(struct cluster_check *state, const struct node_group *group, const json_t *stats);
void check_schemas(struct cluster_check *state);
/* The media type of the dataset's layers where those are EROFS, else NULL. */
const char *erofs_type_of(const json_t *dataset);
