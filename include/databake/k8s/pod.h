/*
 * Functions for building Kubernetes manifests as jansson values: they check names, add volumes, and give a container
 * access to a registry. Any thread may call.
 */
#pragma once

#include <jansson.h>

#include "databake/base/buffer.h"
#include "databake/base/report.h"

#define K8S_LABEL_LIMIT 63

/* Each suits `check` of a struct option. Failures are ERROR_USAGE. */
bool k8s_check_label(const char *text, struct error *err);      /* the name of a volume, container, namespace or Job */
bool k8s_check_name(const char *text, struct error *err);       /* of a Secret, claim or service account: dots too */
bool k8s_check_node_label(const char *pair, struct error *err); /* KEY=VALUE */
bool k8s_check_image(const char *text, struct error *err);      /* an image in a registry */

/*
 * Makes a label of at most `limit` bytes, starting with a letter, out of any text and a hash of `identity`. The caller
 * frees it.
 */
char *k8s_unique_label(const char *text, const char *identity, size_t limit);
/* A new string for `command`, `args` or an `env` value, in which the kubelet expands no $(NAME). `text` is UTF-8. */
json_t *k8s_literal(const char *text);
/* The value at a path of keys that dots separate, or NULL. Borrowed from `object`, which may be NULL. */
json_t *k8s_field(const json_t *object, const char *path);
/* The list or mapping at `key`, which is made if it is absent. Borrowed from `object`. */
json_t *k8s_list_at(json_t *object, const char *key);
json_t *k8s_mapping_at(json_t *object, const char *key);
/* Adds the volume {name, type: source} to a pod or a pod's template, and mounts it in `container`. Takes `source`. */
void k8s_add_volume(json_t *pod, json_t *container, const char *name, const char *dir, bool read_only, const char *type,
		    json_t *source);
/* Keeps Istio from adding its proxy to a pod or a pod's template. */
void k8s_leave_out_istio(json_t *pod);
/* Keeps a pod to the nodes that have these labels, which have passed k8s_check_node_label(). */
void k8s_select_nodes(json_t *spec, const struct strings *labels);

#define K8S_DRIVER "databake.io"
/* On a pod, "true" or "false": whether the chart's policy is to give its image volumes to the driver. */
#define K8S_LAZY_LABEL K8S_DRIVER "/lazy"
/* A new source for a read-only `csi` volume of the node driver. */
json_t *k8s_driver_volume(const char *reference);
/* Whether a pod's volume, which may be NULL, is the node driver's. */
bool k8s_is_driver_volume(const json_t *volume);

/* No image of databake is published, so the default is one that somebody has loaded into the nodes. */
#define K8S_DEFAULT_IMAGE "localhost/databake:" DATABAKE_VERSION
#define K8S_DEFAULT_IMAGE_WARNING                                                                                      \
	"the pod runs " K8S_DEFAULT_IMAGE ", which must already be on the nodes: push what "                           \
	"`make image` builds to your registry, and name it with --databake-image"
/* The row of an option table, for a `char *` field. */
#define K8S_DATABAKE_IMAGE_OPTION(type, field)                                                                         \
	{                                                                                                              \
		"databake-image", 0, OPTION_TEXT, offsetof(type, field), "IMAGE",                                      \
			"databake's own container image ($DATABAKE_IMAGE)", .check = k8s_check_image                   \
	}

/* How databake in a container reaches a registry. Each text may be NULL. */
struct k8s_access {
	const char *pull_secret; /* of type kubernetes.io/dockerconfigjson */
	const char *ca_file;     /* on this machine */
	bool plain_http, skip_tls_verify;
};
#define K8S_CA_ANNOTATION "io.databake.ca/" /* then the prefix */
#define K8S_CREDENTIALS_SUFFIX "-login"
#define K8S_CA_SUFFIX "-ca"
/*
 * Appends flags to the `args` of `container`, and adds the variables, mounts and volumes that they need to it and to
 * `pod`, which is a pod or a pod's template: {metadata, spec}. The volumes are named `prefix` and a suffix above. The
 * file's certificates, and nothing else in it, travel in an annotation, so no other object has to be made. Does not
 * touch `imagePullSecrets`.
 */
bool k8s_add_registry_access(json_t *pod, json_t *container, const char *prefix, const struct k8s_access *access,
			     struct error *err);
