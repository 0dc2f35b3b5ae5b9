/*
 * The internals of k8s_attach(). An attachment is the state of one call. JSON values are borrowed from the documents
 * unless a comment says otherwise. One thread at a time.
 */
#pragma once

#include <string.h>

#include "databake/base/text.h"
#include "databake/k8s/attach.h"
#include "databake/markup/markup_writer.h"
#include "databake/oci/manifest.h"
#include "databake/oci/reference.h"

/* Where a lazy dataset lies in its volume. */
#define SIDECAR_DIR "files"
/* Kubeflow Trainer's replicated jobs that train. In both, the container is named "node". */
#define TRAINER_NODE "node"
#define TRAINER_LAUNCHER "launcher"

struct attachment {
	const struct attach_request *request;
	struct reference reference;
	struct strings containers_found; /* of those that the request names */
	struct strings warnings_given;
	json_t *runtimes;      /* owned: maps each Trainer runtime in the file to whether its launcher trains */
	bool has_ray_cluster;  /* the file has one, which a RayJob may select */
	size_t pods, left_out; /* of one object: those that have the dataset, and the others */
	struct report *report;
	struct error *err;
};

/* A pod, or a TrainJob's patch of one. */
struct pod {
	json_t *template; /* {metadata, spec}; NULL for a patch */
	json_t *spec;
	const char *main_container; /* the name that its operator looks for; may be NULL */
	bool first_is_main;         /* its operator takes the first container, whatever its name */
	bool lacks_pull_secrets;    /* a patch that has no field for them */
	const json_t *other_specs;  /* the other patches of the same pod */
	const json_t *model;        /* the spec of a replica of the same job that had the dataset already */
	const json_t *claims;       /* the templates of a StatefulSet or JobSet, which become volumes too */
};

/* attach_fields.c. All take NULL for a value. */
const char *field_text(const json_t *object, const char *key); /* "" when there is none */
json_t *list_named(const json_t *list, const char *name);
json_t *field_named(const json_t *object, const char *key, const char *name); /* an item of the list at `key` */
/* Takes `item`, which replaces that of its name or else comes last. */
void field_put_named(json_t *object, const char *key, json_t *item);
/* These two drop a list or mapping that they leave empty. */
void field_remove_named(json_t *object, const char *key, const char *name);
void field_remove_inner(json_t *object, const char *key, const char *inner);
/* Leaves a value alone that reads the same. "" removes the key. */
void field_set_text(json_t *object, const char *key, const char *text);
/* Fail unless the field is absent, null, or a mapping or a list of mappings respectively. */
bool field_check_mapping(const json_t *object, const char *key, struct error *err);
bool field_check_list(const json_t *object, const char *key, struct error *err);
/* Warns once, however many pods it concerns. */
void attach_warn(struct attachment *attachment, const char *format, ...) PRINTF_LIKE(2, 3);

/* attach_pod.c */
bool pod_check_shape(const json_t *spec, struct error *err);
/* False too for a spec that pod_attach() will refuse. */
bool pod_holds_dataset(struct attachment *attachment, const json_t *spec);
bool pod_attach(struct attachment *attachment, const struct pod *pod);
/* The name of the volume that the request means in this spec, where it may not exist yet. NULL on failure. */
const char *pod_volume_name(struct attachment *attachment, const json_t *spec);

/* The pod's only pull secret, which is likely to fit a sidecar or the node driver. NULL if it has none or several. */
const char *pod_only_secret(struct attachment *attachment, const struct pod *pod);

/* attach_mounts.c. Call it while the volume is still what it was. */
bool mounts_attach(struct attachment *attachment, const struct pod *pod, const char *name);
bool mounts_use_path(const json_t *spec, const char *name, const char *path);
/* Fills in the paths that `request` leaves open from the first mount of its volume in `spec`, which they borrow. */
void mounts_copy_paths(const json_t *spec, struct attach_request *request);
/* Whether the pod is to get a mount, given the containers that the request names. */
bool mounts_are_wanted(const struct attachment *attachment, const struct pod *pod);

/* attach_sidecar.c */
json_t *sidecar_of(const json_t *spec, const char *name); /* NULL if the volume has none */
const char *sidecar_reference(const json_t *sidecar);
const char *sidecar_secret(const json_t *spec, const char *name); /* "" if it has none */
bool sidecar_put(struct attachment *attachment, const struct pod *pod, const char *name);
void sidecar_remove(const struct pod *pod, const char *name);

/* attach_resources.c. Gives a sidecar the requests and limits that it lacks. `disk` is for a new cache, or NULL. */
void sidecar_set_resources(const json_t *spec, json_t *sidecar, json_t *disk);

/* attach_csi.c. `volume` is any volume of a pod, or NULL. The texts are "" where there is none. */
const char *csi_reference(const json_t *volume);
const char *csi_secret(const json_t *volume);
bool csi_is_writable(const json_t *volume);
void csi_put(struct attachment *attachment, const struct pod *pod, const char *name);

/* attach_train_job.c */
bool train_job_attach(struct attachment *attachment, json_t *job);
