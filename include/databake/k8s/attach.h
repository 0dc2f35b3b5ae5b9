/*
 * Attaching a dataset adds a volume for its image, and mounts of that volume, to the pods of Kubernetes objects
 * (docs/attach.md). The caller owns each new JSON value. Any thread may call.
 */
#pragma once

#include "databake/k8s/pod.h"

#define ATTACH_NAME "dataset"
#define ATTACH_MOUNT_PATH "/data"
#define ATTACH_CACHE_SIZE (10 * GiB)

/* Each release of Kubeflow Trainer has its own field for changes to a runtime's pods. */
enum trainer_version {
	TRAINER_AS_WRITTEN,
	TRAINER_2_0,
	TRAINER_2_1,
	TRAINER_2_2,
};

/* Borrows its texts, which are UTF-8. What is NULL or 0 stays as an earlier run left it, or else takes its default. */
struct attach_request {
	const char *reference; /* pinned; required */
	const char *name;
	const char *mount_path; /* absolute and clean */
	const char *sub_path;   /* clean; "" is the whole dataset */
	struct strings containers;
	bool replace; /* the volume may have held another repository */
	enum trainer_version trainer_version;
	struct k8s_access access; /* without `lazy`, only its pull secret counts */
	bool lazy;                /* through a sidecar */
	bool csi;                 /* through the node driver; not with `lazy` */
	bool writable;            /* only with `csi` */
	const char *databake_image;
	uint64_t cache_size;
};

/*
 * Changes an array of documents in place. Returns a new array with {kind, name, pods} for each object that has the
 * dataset now. On failure, NULL; the documents may then be half changed.
 */
json_t *k8s_attach(json_t *documents, const struct attach_request *request, struct report *report, struct error *err);
/*
 * The same for the bytes of a YAML or JSON file. Adds the changed file to `out`, as markup_file_edit() does. `path`
 * names it in messages.
 */
json_t *k8s_attach_to_file(const char *path, const struct buffer *content, const struct attach_request *request,
			   struct buffer *out, struct report *report, struct error *err);

/* A new PyTorchJob of two pods that list `mount_path`. It has no dataset yet. */
json_t *k8s_sample_job(const char *name, const char *trainer_image, const char *mount_path);

/* Borrows its texts. The namespace and the pull secret may be NULL. */
struct preload_request {
	const char *reference, *name, *namespace, *pull_secret;
	const char *image;            /* that the pods run: databake's own with `csi`, else one that only waits */
	bool csi;                     /* it fills the node driver's cache */
	struct strings node_selector; /* KEY=VALUE */
};
/* A new DaemonSet that has each node pull the dataset and keep it. */
json_t *k8s_preload(const struct preload_request *request);
