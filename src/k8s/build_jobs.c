/* Two Jobs that start together: the shards, and `assemble --wait`. They need no other object and no rights. */
#include <openssl/rand.h>
#include <string.h>
#include <time.h>

#include "build_private.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "databake/oci/reference.h"
#include "databake/tree/path.h"

/* A shard's host name is NAME-shards-INDEX. */
#define NAME_LIMIT (K8S_LABEL_LIMIT - sizeof("-shards-4095") + 1)
#define BUILD_LABEL "io.databake.build"
#define FILE_ANNOTATION "io.databake."
#define JOB_SIZE_LIMIT (POD_FILES_LIMIT - 4 * KiB)
#define SHARD_RETRIES 3
#define ASSEMBLE_RETRIES 1
#define EXIT_BAD_USAGE 2

struct plan {
	const struct k8s_job_options *job;
	const struct k8s_build *build;
	const struct pod_files *pod_files;
	const char *build_id, *name, *image;
};

bool k8s_check_job_name(const char *text, struct error *err)
{
	if (strlen(text) > NAME_LIMIT)
		return error_of_kind(err, ERROR_USAGE, "the name may have at most %zu characters", NAME_LIMIT);
	return k8s_check_label(text, err);
}

bool k8s_check_quantity(const char *text, struct error *err)
{
	static const char *const units[] = { "", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti" };
	size_t whole = strspn(text, "0123456789");
	size_t length = whole + (text[whole] == '.' ? 1 + strspn(text + whole + 1, "0123456789") : 0);

	for (size_t i = 0; strcspn(text, "0123456789") < length && i < COUNT_OF(units); i++)
		if (strcmp(text + length, units[i]) == 0)
			return true;
	error_of_kind(err, ERROR_USAGE, "\"%s\" is not a quantity that Kubernetes takes", text);
	return error_hint(err, "write it as in 4 or 500m for cores, and 2Gi for memory");
}

bool k8s_check_memory(const char *text, struct error *err)
{
	if (!k8s_check_quantity(text, err))
		return false;
	if (!text_ends_with(text, "m"))
		return true;
	error_of_kind(err, ERROR_USAGE, "to Kubernetes, %s counts thousandths of a byte", text);
	return error_hint(err, "write %.*sMi", (int)strlen(text) - 1, text);
}

static char *new_build_id(void)
{
	unsigned char random[4] = { 0 };
	char when[32], hex[2 * sizeof(random) + 1];
	time_t now = time(NULL);
	struct tm parts;

	RAND_bytes(random, sizeof(random));
	text_to_hex(hex, random, sizeof(random));
	strftime(when, sizeof(when), "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));
	return string_format("%s-%s", when, hex);
}

/* A Job cannot be changed or run twice, so each build gets its own. Builds of several images may share an id. */
static char *default_name(const struct build_options *options, const char *build_id)
{
	SCOPED(reference) reference = { 0 };
	struct error ignored;
	bool named = options->tags.count && reference_parse(&reference, options->tags.items[0], &ignored);
	const char *origin = named && reference.repository ? reference.repository : options->output;
	AUTO_FREE char *identity =
		string_format("%s %s %s", build_id, options->tags.count ? options->tags.items[0] : "",
			      options->output ? options->output : "");

	return k8s_unique_label(path_name(origin ? origin : ""), identity, NAME_LIMIT);
}

static json_t *container_of(const json_t *pod)
{
	return json_array_get(json_object_get(json_object_get(pod, "spec"), "containers"), 0);
}

static void add_argument(json_t *pod, const char *format, ...) PRINTF_LIKE(2, 3);
static void add_argument(json_t *pod, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *text = string_vformat(format, arguments);
	va_end(arguments);
	json_array_append_new(k8s_list_at(container_of(pod), "args"), k8s_literal(text));
}

static void mount_claim(json_t *pod, const char *claim, bool writes)
{
	const json_t *volumes = k8s_list_at(json_object_get(pod, "spec"), "volumes");
	AUTO_FREE char *name = string_format("claim-%zu", json_array_size(volumes));
	AUTO_FREE char *dir = string_format(CLAIM_DIR "/%s", claim);

	k8s_add_volume(pod, container_of(pod), name, dir, !writes, "persistentVolumeClaim",
		       json_pack("{s:s, s:b}", "claimName", claim, "readOnly", !writes));
}

/* Annotations, unlike a ConfigMap, cannot change between one shard and the next, and go when the Job does. */
static void mount_files(json_t *pod, json_t *files)
{
	json_t *annotations = k8s_mapping_at(json_object_get(pod, "metadata"), "annotations");
	json_t *items = json_array(), *text;
	const char *path;

	json_object_foreach(files, path, text)
	{
		AUTO_FREE char *key = string_format(FILE_ANNOTATION "%s", strcmp(path, RECIPE_NAME) ? path : "recipe");

		json_object_set(annotations, key, text);
		json_array_append_new(items, json_pack("{s:s, s:{s:o}}", "path", path, "fieldRef", "fieldPath",
						       json_sprintf("metadata.annotations['%s']", key)));
	}
	k8s_add_volume(pod, container_of(pod), "recipe", RECIPE_DIR, true, "downwardAPI",
		       json_pack("{s:o}", "items", items));
}

/* As root it keeps its capabilities, to read a claim's files whoever owns them. */
static json_t *security_context(unsigned user)
{
	json_t *context = json_pack("{s:b, s:{s:s}}", "allowPrivilegeEscalation", false, "seccompProfile", "type",
				    "RuntimeDefault");

	if (user)
		json_object_update_new(context, json_pack("{s:b, s:I, s:I, s:{s:[s]}}", "runAsNonRoot", true,
							  "runAsUser", (json_int_t)user, "runAsGroup", (json_int_t)user,
							  "capabilities", "drop", "ALL"));
	return context;
}

static json_t *labels_of(const struct plan *plan)
{
	return json_pack("{s:s, s:s}", "app.kubernetes.io/name", "databake", BUILD_LABEL, plan->name);
}

static void add_build_id(json_t *pod, const struct plan *plan)
{
	if (!plan->build->for_controller || plan->build->options->build_id) {
		add_argument(pod, "--build-id=%s", plan->build_id);
		return;
	}
	json_array_append_new(k8s_list_at(container_of(pod), "env"),
			      json_pack("{s:s, s:{s:{s:s}}}", "name", "JOB_UID", "valueFrom", "fieldRef", "fieldPath",
					"metadata.labels['batch.kubernetes.io/controller-uid']"));
	json_array_append_new(k8s_list_at(container_of(pod), "args"), json_string("--build-id=$(JOB_UID)"));
}

static json_t *new_pod(const struct plan *plan, const char *command, const char *cpu, const char *memory)
{
	const struct k8s_job_options *job = plan->job;
	json_t *container =
		json_pack("{s:s, s:s, s:[s], s:{s:{s:s, s:s}}, s:o, s:s}", "name", command, "image", plan->image,
			  "args", command, "resources", "requests", "cpu", cpu, "memory", memory, "securityContext",
			  security_context(job->run_as), "terminationMessagePolicy", "FallbackToLogsOnError");
	json_t *spec = json_pack("{s:s, s:s*, s:b, s:[o]}", "restartPolicy", "Never", "serviceAccountName",
				 job->service_account, "automountServiceAccountToken", false, "containers", container);
	json_t *pod = json_pack("{s:{s:o}, s:o}", "metadata", "labels", labels_of(plan), "spec", spec);

	for (size_t i = 0; i < job->env_secrets.count; i++)
		json_array_append_new(k8s_list_at(container, "envFrom"),
				      json_pack("{s:{s:s}}", "secretRef", "name", job->env_secrets.items[i]));
	k8s_select_nodes(spec, &job->node_selector);
	/* A proxy that never ends would keep the Job from completing. */
	k8s_leave_out_istio(pod);
	if (job->registry_secret)
		json_array_append_new(k8s_list_at(spec, "imagePullSecrets"),
				      json_pack("{s:s}", "name", job->registry_secret));
	k8s_add_volume(pod, container, "scratch", SCRATCH_DIR, false, "emptyDir", json_object());
	add_build_id(pod, plan);
	return pod;
}

/*
 * A pod that is evicted or preempted costs no retry, and a bad flag gets none. The API server has a default for
 * `status`, but its published schema requires it, and so do the clients and validators that are made from that.
 */
static json_t *failure_policy(void)
{
	return json_pack("{s:[{s:s, s:[{s:s, s:s}]}, {s:s, s:{s:s, s:[i]}}]}", "rules", "action", "Ignore",
			 "onPodConditions", "type", "DisruptionTarget", "status", "True", "action", "FailJob",
			 "onExitCodes", "operator", "In", "values", EXIT_BAD_USAGE);
}

/* Takes `spec` and `pod`. */
static json_t *new_job(const struct plan *plan, const char *role, json_t *spec, json_t *pod, struct error *err)
{
	AUTO_JSON json_t *job = json_pack("{s:s, s:s, s:{s:s++, s:s*, s:o}, s:o}", "apiVersion", "batch/v1", "kind",
					  "Job", "metadata", "name", plan->name, "-", role, "namespace",
					  plan->job->namespace, "labels", labels_of(plan), "spec", spec);

	json_object_set_new(spec, "podFailurePolicy", failure_policy());
	json_object_set_new(spec, "template", pod);
	if (!k8s_add_registry_access(pod, container_of(pod), "registry", &plan->build->access, err))
		return NULL;
	if (json_dumpb(job, NULL, 0, JSON_COMPACT) <= JOB_SIZE_LIMIT)
		return TAKE(job);
	error_of_kind(err, ERROR_USAGE, "the recipe and its files make a Job of over %llu KiB", JOB_SIZE_LIMIT / KiB);
	error_hint(err, "put link lists and path maps on a claim, and name them as pvc://CLAIM/PATH");
	return NULL;
}

static json_t *shards_job(const struct plan *plan, struct error *err)
{
	const struct k8s_job_options *job = plan->job;
	json_t *pod = new_pod(plan, "build", job->cpu ? job->cpu : "1", job->memory ? job->memory : "1Gi"), *writes;
	const char *claim, *epoch = plan->build->source_date_epoch;

	json_array_append_new(k8s_list_at(container_of(pod), "args"),
			      json_sprintf("--shard=$(JOB_COMPLETION_INDEX)/%u", job->shards));
	add_argument(pod, "--recipe=" RECIPE_DIR "/" RECIPE_NAME);
	if (plan->build->lock_path)
		add_argument(pod, "--locked");
	if (epoch && *epoch)
		json_array_append_new(k8s_list_at(container_of(pod), "env"),
				      json_pack("{s:s, s:s}", "name", "SOURCE_DATE_EPOCH", "value", epoch));
	mount_files(pod, plan->pod_files->files);
	json_object_foreach(plan->pod_files->claims, claim, writes)
	{
		mount_claim(pod, claim, json_is_true(writes));
	}
	/* What a shard lacks is most often its node's network. */
	json_object_set_new(json_object_get(pod, "spec"), "topologySpreadConstraints",
			    json_pack("[{s:i, s:s, s:s, s:{s:{s:s}}}]", "maxSkew", 1, "topologyKey",
				      "kubernetes.io/hostname", "whenUnsatisfiable", "ScheduleAnyway", "labelSelector",
				      "matchLabels", BUILD_LABEL, plan->name));
	return new_job(plan, "shards",
		       json_pack("{s:s, s:i, s:i, s:i}", "completionMode", "Indexed", "completions", (int)job->shards,
				 "parallelism", (int)(job->parallelism ? job->parallelism : job->shards),
				 "backoffLimitPerIndex", SHARD_RETRIES),
		       pod, err);
}

static json_t *assemble_job(const struct plan *plan, struct error *err)
{
	const struct build_options *options = plan->build->options;
	const struct pod_files *pod_files = plan->pod_files;
	/* It holds its share of a node for the whole build, and must not crowd out a shard. */
	json_t *pod = new_pod(plan, "assemble", "50m", "128Mi");

	add_argument(pod, "--shards=%u", plan->job->shards);
	for (size_t i = 0; i < options->tags.count; i++)
		add_argument(pod, "--tag=%s", options->tags.items[i]);
	if (pod_files->output_claim) {
		add_argument(pod, "--output=%s", pod_files->output);
		mount_claim(pod, pod_files->output_claim, true);
	}
	if (options->push && options->output)
		add_argument(pod, "--push");
	if (options->max_shrink)
		add_argument(pod, "--max-shrink=%s", options->max_shrink);
	if (!plan->build->for_controller)
		add_argument(pod, "--wait=%s", plan->job->wait ? plan->job->wait : "24h");
	add_argument(pod, "--scratch=" SCRATCH_DIR);
	add_argument(pod, "--%s-file=/dev/termination-log", plan->build->for_controller ? "result" : "digest");
	return new_job(plan, "assemble", json_pack("{s:i}", "backoffLimit", ASSEMBLE_RETRIES), pod, err);
}

static bool check_build(const struct k8s_job_options *job, const struct k8s_build *build, struct error *err)
{
	const char *epoch = build->source_date_epoch;
	uint64_t seconds;

	if (!job->shards) {
		error_of_kind(err, ERROR_USAGE, "--shards is missing");
		return error_hint(err, "say how many pods share the build, as in --shards 8");
	}
	if (build->options->file)
		return error_of_kind(err, ERROR_USAGE, "--file: shards cannot share one file; use -t or -o");
	if (!build->options->tags.count && !build->options->output) {
		error_of_kind(err, ERROR_USAGE, "the image has nowhere to go");
		return error_hint(err, "add -t HOST/REPO:TAG, or -o pvc://CLAIM/PATH for a layout");
	}
	for (size_t i = 0; i < build->options->tags.count; i++)
		if (strstr(build->options->tags.items[i], "@sha256:"))
			return error_of_kind(err, ERROR_USAGE, "-t: only the build can give the image a digest");
	if (epoch && *epoch && !text_to_u64(epoch, &seconds))
		return error_of_kind(err, ERROR_USAGE, "SOURCE_DATE_EPOCH is not a number of seconds");
	return true;
}

static void warn_of_loopback(const struct build_options *options, struct report *report)
{
	for (size_t i = 0; i < options->tags.count; i++) {
		SCOPED(reference) reference = { 0 };
		struct error ignored;

		if (reference_parse(&reference, options->tags.items[i], &ignored) && reference.host &&
		    url_is_loopback(reference.host))
			report_warning(report,
				       "in a pod, %s is the pod itself: name the registry as the cluster knows it",
				       reference.host);
	}
}

json_t *k8s_build_jobs(const struct k8s_job_options *job, const struct k8s_build *build, struct report *report,
		       struct error *err)
{
	SCOPED(pod_files) pod_files = { 0 };

	if (!check_build(job, build, err) || !pod_files_build(&pod_files, build, err))
		return NULL;
	if (pod_files.variable && !job->env_secrets.count) {
		error_of_kind(err, ERROR_USAGE, "${%s} is filled in by the pods, and nothing sets it there",
			      pod_files.variable);
		error_hint(err, "put it in a Secret, and name that with --env-from-secret");
		return NULL;
	}
	AUTO_FREE char *build_id = build->options->build_id ? string_copy(build->options->build_id) : new_build_id();
	AUTO_FREE char *name = job->name ? string_copy(job->name) : default_name(build->options, build_id);
	const struct plan plan = { job,      build, &pod_files,
				   build_id, name,  build->databake_image ? build->databake_image : K8S_DEFAULT_IMAGE };
	AUTO_JSON json_t *shards = shards_job(&plan, err);
	AUTO_JSON json_t *assemble = shards ? assemble_job(&plan, err) : NULL;

	if (!assemble)
		return NULL;
	if (!build->databake_image)
		report_warning(report, K8S_DEFAULT_IMAGE_WARNING);
	warn_of_loopback(build->options, report);
	return json_pack("{s:s, s:s, s:[O, O]}", "build_id", build_id, "name", name, "jobs", shards, assemble);
}
