/* Finds the pods of each kind of object. */
#include "attach.h"

#include "databake/markup/markup_edit.h"

#define KUBEFLOW "kubeflow.org"
#define TRAINER "trainer.kubeflow.org"
#define RAY "ray.io"
#define RUNTIME_JOBS "spec.template.spec.replicatedJobs"
#define RUNTIME_PODS(job) RUNTIME_JOBS "." job ".template.spec.template"
#define KINDS_IN_A_MESSAGE 8

struct workload {
	const char *kind, *group;
	/* To the pod templates. "*" is every item; in a list, a word is an item's name. NULL for a TrainJob. */
	const char *path;
	const char *main_container;
	bool runtime; /* shared by TrainJobs, so changed only in a file that has none */
	bool ray;     /* the path leads to a Ray cluster's spec */
};

static const struct workload workloads[] = {
	{ "Pod", "", "" },
	{ "Job", "batch", "spec.template" },
	{ "CronJob", "batch", "spec.jobTemplate.spec.template" },
	{ "Deployment", "apps", "spec.template" },
	{ "StatefulSet", "apps", "spec.template" },
	{ "DaemonSet", "apps", "spec.template" },
	{ "ReplicaSet", "apps", "spec.template" },
	{ "JobSet", "jobset.x-k8s.io", "spec.replicatedJobs.*.template.spec.template" },
	{ "PyTorchJob", KUBEFLOW, "spec.pytorchReplicaSpecs.*.template", "pytorch" },
	{ "TFJob", KUBEFLOW, "spec.tfReplicaSpecs.*.template", "tensorflow" },
	{ "XGBoostJob", KUBEFLOW, "spec.xgbReplicaSpecs.*.template", "xgboost" },
	{ "PaddleJob", KUBEFLOW, "spec.paddleReplicaSpecs.*.template", "paddle" },
	{ "JAXJob", KUBEFLOW, "spec.jaxReplicaSpecs.*.template", "jax" },
	{ "MXJob", KUBEFLOW, "spec.mxReplicaSpecs.*.template", "mxnet" },
	{ "MPIJob", KUBEFLOW, "spec.mpiReplicaSpecs.*.template" },
	{ "Job", "batch.volcano.sh", "spec.tasks.*.template" },
	{ "RayCluster", RAY, "spec", .ray = true },
	{ "RayJob", RAY, "spec.rayClusterSpec", .ray = true },
	{ "RayService", RAY, "spec.rayClusterConfig", .ray = true },
	{ "TrainJob", TRAINER },
	{ "TrainingRuntime", TRAINER, RUNTIME_PODS(TRAINER_NODE), TRAINER_NODE, true },
	{ "ClusterTrainingRuntime", TRAINER, RUNTIME_PODS(TRAINER_NODE), TRAINER_NODE, true },
};

static const struct workload *workload_of(const json_t *object)
{
	const char *version = field_text(object, "apiVersion");
	AUTO_FREE char *group = string_copy_n(version, strchr(version, '/') ? strcspn(version, "/") : 0);

	for (size_t i = 0; i < COUNT_OF(workloads); i++)
		if (!strcmp(workloads[i].kind, field_text(object, "kind")) &&
		    (!*version || !strcmp(workloads[i].group, group)))
			return &workloads[i];
	return NULL;
}

/* Adds the objects among `documents`, and those in their Lists. */
static void collect_objects(const json_t *documents, json_t *objects)
{
	json_t *document;
	size_t i;

	json_array_foreach(documents, i, document)
	{
		if (!strcmp(field_text(document, "kind"), "List"))
			collect_objects(json_object_get(document, "items"), objects);
		else
			json_array_append(objects, document);
	}
}

/* The first pod spec at or beneath `value` that has the dataset or, with no attachment, that is a pod spec at all. */
static const json_t *find_pod(struct attachment *attachment, json_t *value)
{
	const json_t *found = NULL;

	if (json_is_object(json_array_get(json_object_get(value, "containers"), 0)))
		return !attachment || pod_holds_dataset(attachment, value) ? value : NULL;
	for (void *at = json_object_iter(value); at && !found; at = json_object_iter_next(value, at))
		found = find_pod(attachment, json_object_iter_value(at));
	for (size_t i = 0; i < json_array_size(value) && !found; i++)
		found = find_pod(attachment, json_array_get(value, i));
	return found;
}

static bool attach_along(struct attachment *attachment, struct pod pod, json_t *value, const char *path);

static bool attach_to_each(struct attachment *attachment, struct pod pod, json_t *collection, const char *path)
{
	const char *key;
	json_t *item;
	size_t i;

	if (!pod.model)
		pod.model = find_pod(attachment, collection);
	json_object_foreach(collection, key, item)
	{
		if (!attach_along(attachment, pod, item, path))
			return error_wrap(attachment->err, "%s", key);
	}
	json_array_foreach(collection, i, item)
	{
		if (!attach_along(attachment, pod, item, path))
			return error_wrap(attachment->err, "%s",
					  field_text(item, json_object_get(item, "name") ? "name" : "groupName"));
	}
	return json_object_size(collection) || json_array_size(collection) ||
	       error_of_kind(attachment->err, ERROR_USAGE, "it has no replicas");
}

static bool attach_along(struct attachment *attachment, struct pod pod, json_t *value, const char *path)
{
	AUTO_FREE char *key = *path ? string_copy_n(path, strcspn(path, ".")) : string_copy("spec");
	const char *rest = path + strcspn(path, ".");
	json_t *next = json_is_array(value) ? list_named(value, key) : json_object_get(value, key);

	rest += *rest == '.';
	if (*key == '*')
		return attach_to_each(attachment, pod, value, rest);
	if (!json_is_object(next) && (!json_is_array(next) || !*path)) {
		error_of_kind(attachment->err, ERROR_USAGE, "`%s` is missing on the way to the pod's containers", key);
		return error_hint(attachment->err, "check the spelling and the indentation");
	}
	if (*path)
		return attach_along(attachment, pod, next, rest);
	pod.template = value;
	pod.spec = next;
	return pod_attach(attachment, &pod);
}

/* A new array. */
static json_t *claims_of(const struct workload *workload, const json_t *object)
{
	const json_t *spec = k8s_field(object, workload->runtime ? "spec.template.spec" : "spec");
	json_t *claims = json_array(), *policy;
	size_t i;

	json_array_extend(claims, json_object_get(spec, "volumeClaimTemplates"));
	json_array_foreach(json_object_get(spec, "volumeClaimPolicies"), i, policy)
	{
		json_array_extend(claims, json_object_get(policy, "templates"));
	}
	return claims;
}

/* Under MPI the launcher may be rank 0, and then a job of one node has no other pod. */
static bool launcher_trains(const json_t *runtime)
{
	return json_is_true(k8s_field(runtime, "spec.mlPolicy.mpi.runLauncherAsNode")) &&
	       list_named(k8s_field(runtime, RUNTIME_JOBS), TRAINER_LAUNCHER);
}

/* A RayJob's submitter only talks to the cluster, on whose head the job runs. So it needs no data. */
static bool attach_to_ray(struct attachment *attachment, const struct workload *workload, json_t *object)
{
	json_t *cluster = k8s_field(object, workload->path);
	struct pod pod = { .first_is_main = true, .model = find_pod(attachment, cluster) };
	AUTO_FREE char *head = string_format("%s.headGroupSpec.template", workload->path);

	if (json_object_size(k8s_field(object, "spec.clusterSelector"))) {
		if (attachment->has_ray_cluster)
			return true;
		error_of_kind(attachment->err, ERROR_USAGE,
			      "it has no pods of its own: `clusterSelector` names a cluster");
		return error_hint(attachment->err, "attach the dataset to that RayCluster");
	}
	return attach_along(attachment, pod, object, head) &&
	       field_check_list(cluster, "workerGroupSpecs", attachment->err) &&
	       (!json_array_size(json_object_get(cluster, "workerGroupSpecs")) ||
		attach_along(attachment, pod, cluster, "workerGroupSpecs.*.template"));
}

static bool attach_to_pods(struct attachment *attachment, const struct workload *workload, json_t *object)
{
	AUTO_JSON json_t *claims = claims_of(workload, object);
	struct pod pod = { .main_container = workload->main_container, .claims = claims };

	if (workload->ray)
		return attach_to_ray(attachment, workload, object);
	if (!attach_along(attachment, pod, object, workload->path))
		return false;
	if (!workload->runtime || !launcher_trains(object))
		return true;
	pod.model = find_pod(attachment, list_named(k8s_field(object, RUNTIME_JOBS), TRAINER_NODE));
	return attach_along(attachment, pod, object, RUNTIME_PODS(TRAINER_LAUNCHER));
}

static bool attach_to_object(struct attachment *attachment, const struct workload *workload, json_t *object,
			     json_t *attached)
{
	const json_t *metadata = json_object_get(object, "metadata");
	const char *name = field_text(metadata, json_object_get(metadata, "name") ? "name" : "generateName");
	json_t *summary = json_pack("{s:s, s:s}", "kind", workload->kind, "name", name);

	attachment->pods = attachment->left_out = 0;
	bool done =
		workload->path ? attach_to_pods(attachment, workload, object) : train_job_attach(attachment, object);

	if (!done)
		error_wrap(attachment->err, "%s \"%s\"", workload->kind, field_text(summary, "name"));
	else if (attachment->pods && attachment->left_out)
		report_warning(attachment->report,
			       "%s \"%s\": left out %zu pod template%s with no --container of that name",
			       workload->kind, field_text(summary, "name"), attachment->left_out,
			       text_plural(attachment->left_out));
	json_object_set_new(summary, "pods", json_integer((json_int_t)attachment->pods));
	if (attachment->pods)
		json_array_append(attached, summary);
	json_decref(summary);
	return done;
}

static bool refuse_kinds(const json_t *objects, struct error *err)
{
	SCOPED(buffer) found = { 0 };
	SCOPED(buffer) known = { 0 };

	for (size_t i = 0; i < MIN(json_array_size(objects), KINDS_IN_A_MESSAGE); i++) {
		const json_t *object = json_array_get(objects, i);

		if (*field_text(object, "kind"))
			buffer_format(&found, "%s%.64s (%.64s)", found.size ? ", " : ", only ",
				      field_text(object, "kind"), field_text(object, "apiVersion"));
	}
	for (size_t i = 0; i < COUNT_OF(workloads); i++)
		buffer_format(&known, "%s%s%s", i ? ", " : "",
			      strstr(workloads[i].group, "volcano") ? "Volcano's " : "", workloads[i].kind);
	error_of_kind(err, ERROR_USAGE, "found no job to attach the dataset to%s",
		      found.size ? found.data : ": nothing has a `kind`");
	return error_hint(err, "the kinds that it knows are %s", known.data);
}

static bool attach_to_all(struct attachment *attachment, const json_t *objects, json_t *attached)
{
	const struct strings *containers = &attachment->request->containers;
	bool has_workload = false, has_train_job = false;
	json_t *object;
	size_t i;

	json_array_foreach(objects, i, object)
	{
		const struct workload *workload = workload_of(object);

		has_workload |= workload != NULL;
		has_train_job |= workload && !workload->path;
		attachment->has_ray_cluster |= workload && !strcmp(workload->kind, "RayCluster");
		if (workload && workload->runtime)
			json_object_set_new_nocheck(attachment->runtimes,
						    field_text(json_object_get(object, "metadata"), "name"),
						    json_boolean(launcher_trains(object)));
	}
	if (!has_workload)
		return refuse_kinds(objects, attachment->err);
	json_array_foreach(objects, i, object)
	{
		const struct workload *workload = workload_of(object);

		if (!workload && find_pod(NULL, object))
			attach_warn(attachment,
				    "the pods of %.64s (%.64s) get no dataset: that is no kind that this command knows",
				    field_text(object, "kind"), field_text(object, "apiVersion"));
		if (workload && !(workload->runtime && has_train_job) &&
		    !attach_to_object(attachment, workload, object, attached))
			return false;
	}
	for (i = 0; i < containers->count; i++) {
		if (!strings_contain(&attachment->containers_found, containers->items[i])) {
			error_of_kind(attachment->err, ERROR_USAGE, "no pod has a container named \"%s\"",
				      containers->items[i]);
			return error_hint(attachment->err,
					  "give --container a `name` from `containers` or `initContainers`");
		}
	}
	return true;
}

json_t *k8s_attach(json_t *documents, const struct attach_request *request, struct report *report, struct error *err)
{
	struct attachment attachment = { .request = request, .runtimes = json_object(), .report = report, .err = err };
	AUTO_JSON json_t *objects = json_array();
	AUTO_JSON json_t *attached = json_array();

	collect_objects(documents, objects);
	bool done = reference_parse(&attachment.reference, request->reference, err) &&
		    attach_to_all(&attachment, objects, attached);

	reference_release(&attachment.reference);
	strings_release(&attachment.containers_found);
	strings_release(&attachment.warnings_given);
	json_decref(attachment.runtimes);
	return done ? TAKE(attached) : NULL;
}

json_t *k8s_attach_to_file(const char *path, const struct buffer *content, const struct attach_request *request,
			   struct buffer *out, struct report *report, struct error *err)
{
	SCOPED(markup_file) file = { 0 };

	if (!markup_file_parse(&file, path, content, err))
		return NULL;
	AUTO_JSON json_t *wanted = json_deep_copy(file.documents);
	AUTO_JSON json_t *attached = k8s_attach(wanted, request, report, err);

	if (!attached)
		error_wrap(err, "%s", path);
	return attached && markup_file_edit(&file, wanted, out, report, err) ? TAKE(attached) : NULL;
}
