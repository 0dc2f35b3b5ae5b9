/* Whole objects that are made around a dataset. */
#include "attach.h"

#define NOBODY 65534
#define PROBE_SECONDS 5

/* A quota admits only containers that have both. */
static json_t *new_resources(const char *cpu, const char *memory, const char *cpu_limit, const char *memory_limit)
{
	return json_pack("{s:{s:s, s:s}, s:{s:s, s:s}}", "requests", "cpu", cpu, "memory", memory, "limits", "cpu",
			 cpu_limit, "memory", memory_limit);
}

static json_t *new_replica(const char *image, const char *mount_path)
{
	json_t *pod = json_object();

	k8s_leave_out_istio(pod);
	json_object_set_new(pod, "spec",
			    json_pack("{s:[{s:s, s:s, s:[sso], s:o}]}", "containers", "name", "pytorch", "image", image,
				      "command", "ls", "-l", k8s_literal(mount_path), "resources",
				      new_resources("100m", "256Mi", "1", "2Gi")));
	return json_pack("{s:i, s:s, s:o}", "replicas", 1, "restartPolicy", "OnFailure", "template", pod);
}

json_t *k8s_sample_job(const char *name, const char *trainer_image, const char *mount_path)
{
	return json_pack("{s:s, s:s, s:{s:s}, s:{s:{s:o, s:o}}}", "apiVersion", "kubeflow.org/v1", "kind", "PyTorchJob",
			 "metadata", "name", name, "spec", "pytorchReplicaSpecs", "Master",
			 new_replica(trainer_image, mount_path), "Worker", new_replica(trainer_image, mount_path));
}

/* It passes the "restricted" Pod Security level. */
static json_t *new_keeper(const char *name, const char *image, json_t *resources)
{
	json_t *security = json_pack("{s:b, s:i, s:b, s:{s:[s]}, s:{s:s}}", "runAsNonRoot", true, "runAsUser", NOBODY,
				     "allowPrivilegeEscalation", false, "capabilities", "drop", "ALL", "seccompProfile",
				     "type", "RuntimeDefault");

	return json_pack("{s:s, s:s, s:o, s:o}", "name", name, "image", image, "resources", resources,
			 "securityContext", security);
}

/* It is ready while the cache holds the whole dataset. Where that does not fit, it fails, and its status says why. */
static json_t *new_cache_watcher(const char *image)
{
	json_t *watcher = new_keeper("preload", image, new_resources("10m", "32Mi", "500m", "128Mi"));

	json_object_update_new(watcher,
			       json_pack("{s:[sssss], s:{s:{s:[sssss]}, s:i, s:i}, s:s}", "args", "mount", "--check",
					 "--cached", "--foreground", ATTACH_MOUNT_PATH, "readinessProbe", "exec",
					 "command", "databake", "mount", "--check", "--cached", ATTACH_MOUNT_PATH,
					 "periodSeconds", PROBE_SECONDS, "timeoutSeconds", 10,
					 "terminationMessagePolicy", "FallbackToLogsOnError"));
	return watcher;
}

static json_t *new_preload_volume(const struct preload_request *request)
{
	if (!request->csi)
		return json_pack("{s:s, s:s}", "reference", request->reference, "pullPolicy", "IfNotPresent");
	json_t *source = k8s_driver_volume(request->reference);

	field_set_text(json_object_get(source, "volumeAttributes"), "prefetch", "all");
	if (request->pull_secret)
		field_set_text(k8s_mapping_at(source, "nodePublishSecretRef"), "name", request->pull_secret);
	return source;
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
	json_t *keeper = request->csi ? new_cache_watcher(request->image)
				      : new_keeper("pause", request->image, new_resources("1m", "8Mi", "100m", "32Mi"));
	json_t *pod = json_pack("{s:{s:o}, s:{s:b, s:o, s:[o]}}", "metadata", "labels", new_labels(request->name),
				"spec", "automountServiceAccountToken", false, "tolerations", new_tolerations(request),
				"containers", keeper);
	json_t *spec = json_object_get(pod, "spec");

	k8s_add_volume(pod, keeper, ATTACH_NAME, ATTACH_MOUNT_PATH, true, request->csi ? "csi" : "image",
		       new_preload_volume(request));
	/* With the node driver's volume in its place, the pod would be ready with nothing pulled. */
	if (!request->csi)
		field_set_text(k8s_field(pod, "metadata.labels"), K8S_LAZY_LABEL, "false");
	k8s_leave_out_istio(pod);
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
