/* Whole objects that are made around a dataset. */
#include "attach.h"

#define NOBODY 65534

static json_t *new_replica(const char *image, const char *mount_path)
{
	return json_pack("{s:i, s:s, s:{s:{s:[{s:s, s:s, s:[sso]}]}}}", "replicas", 1, "restartPolicy", "OnFailure",
			 "template", "spec", "containers", "name", "pytorch", "image", image, "command", "ls", "-l",
			 k8s_literal(mount_path));
}

json_t *k8s_sample_job(const char *name, const char *trainer_image, const char *mount_path)
{
	return json_pack("{s:s, s:s, s:{s:s}, s:{s:{s:o, s:o}}}", "apiVersion", "kubeflow.org/v1", "kind", "PyTorchJob",
			 "metadata", "name", name, "spec", "pytorchReplicaSpecs", "Master",
			 new_replica(trainer_image, mount_path), "Worker", new_replica(trainer_image, mount_path));
}

/* It passes the "restricted" Pod Security level. */
static json_t *new_keeper(const char *image)
{
	json_t *resources = json_pack("{s:{s:s, s:s}, s:{s:s, s:s}}", "requests", "cpu", "1m", "memory", "8Mi",
				      "limits", "cpu", "100m", "memory", "32Mi");
	json_t *security = json_pack("{s:b, s:i, s:b, s:{s:[s]}, s:{s:s}}", "runAsNonRoot", true, "runAsUser", NOBODY,
				     "allowPrivilegeEscalation", false, "capabilities", "drop", "ALL", "seccompProfile",
				     "type", "RuntimeDefault");

	return json_pack("{s:s, s:s, s:o, s:o}", "name", "pause", "image", image, "resources", resources,
			 "securityContext", security);
}

static json_t *new_labels(const char *name)
{
	return json_pack("{s:s, s:s}", "app.kubernetes.io/name", "databake-preload", "app.kubernetes.io/instance",
			 name);
}

/* GPU nodes are often tainted. Other taints are tolerated only on nodes that the user has chosen. */
static json_t *new_tolerations(const struct preload_request *request)
{
	return json_pack("[{s:s*, s:s, s:s}]", "key", request->node_selector.count ? NULL : "nvidia.com/gpu",
			 "operator", "Exists", "effect", "NoSchedule");
}

/* The image collector spares a volume only while a container mounts it. */
static json_t *new_preload_pod(const struct preload_request *request)
{
	json_t *keeper = new_keeper(request->pause_image);
	json_t *pod = json_pack("{s:{s:o}, s:{s:b, s:o, s:[o]}}", "metadata", "labels", new_labels(request->name),
				"spec", "automountServiceAccountToken", false, "tolerations", new_tolerations(request),
				"containers", keeper);
	json_t *spec = json_object_get(pod, "spec");

	k8s_add_volume(pod, keeper, ATTACH_NAME, ATTACH_MOUNT_PATH, true, "image",
		       json_pack("{s:s, s:s}", "reference", request->reference, "pullPolicy", "IfNotPresent"));
	if (request->pull_secret)
		field_put_named(spec, "imagePullSecrets", json_pack("{s:s}", "name", request->pull_secret));
	k8s_select_nodes(spec, &request->node_selector);
	return pod;
}

json_t *k8s_preload(const struct preload_request *request)
{
	/* The pods serve nobody, so all the nodes may fetch a new version at once. */
	json_t *strategy =
		json_pack("{s:s, s:{s:s}}", "type", "RollingUpdate", "rollingUpdate", "maxUnavailable", "100%");

	return json_pack("{s:s, s:s, s:{s:s, s:s*, s:o}, s:{s:{s:o}, s:o, s:o}}", "apiVersion", "apps/v1", "kind",
			 "DaemonSet", "metadata", "name", request->name, "namespace", request->namespace, "labels",
			 new_labels(request->name), "spec", "selector", "matchLabels", new_labels(request->name),
			 "updateStrategy", strategy, "template", new_preload_pod(request));
}
