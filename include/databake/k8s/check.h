/*
 * Asks a cluster, through the user's kubectl, what would keep an image volume or the node driver from working. It
 * stores nothing in the cluster. One thread at a time.
 */
#pragma once

#include <jansson.h>

#include "databake/base/environment.h"
#include "databake/base/report.h"

/* Each text may be NULL. */
struct k8s_check_options {
	char *kubeconfig, *context, *namespace;
	char *selector;                        /* of the nodes that count */
	char *sub_path;                        /* the job mounts only this directory */
	bool csi;                              /* the job has a volume of the node driver */
	const struct environment *environment; /* that kubectl gets */
};

/*
 * `dataset` is NULL, or what dataset_describe() gives, with `default_layers` true where they are both tar and EROFS,
 * `lazy` true where it can be read by ranges, and `pod_reference` where a pod can name it.
 * Returns a new object, {server_version, problems, warnings, unchecked, findings: [{check, status, message, hint,
 * nodes}]}, whose texts come from the cluster unescaped. What the user may not read becomes a finding with the status
 * "unchecked". NULL when the cluster cannot be asked at all.
 */
json_t *k8s_check(const struct k8s_check_options *options, const json_t *dataset, struct report *report,
		  struct error *err);
