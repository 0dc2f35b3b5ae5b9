#include "children.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "databake/base/text.h"
#include "databake/k8s/attach.h"
#include "databake/oci/reference.h"

/* A pod of a scheduled Job has the host name STEM-MINUTES-INDEX. */
#define STEM_LIMIT 40

char *child_name(const json_t *dataset, const char *format, ...)
{
	AUTO_FREE char *stem =
		k8s_unique_label(text_at(dataset, "metadata.name"), text_at(dataset, "metadata.uid"), STEM_LIMIT);
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *suffix = string_vformat(format, arguments);

	va_end(arguments);
	return string_format("%s%s", stem, suffix);
}

const char *child_annotation(const json_t *child, const char *key)
{
	const char *value = json_string_value(json_object_get(k8s_field(child, "metadata.annotations"), key));

	return value ? value : "";
}

static void annotate(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(k8s_mapping_at(k8s_mapping_at(object, "metadata"), "annotations"), key, value);
}

static void label(json_t *object, const json_t *dataset)
{
	json_object_set(k8s_mapping_at(k8s_mapping_at(object, "metadata"), "labels"), OWNER_LABEL,
			k8s_field(dataset, "metadata.uid"));
}

/* The garbage collector deletes it with the Dataset. */
static json_t *adopt(json_t *object, const json_t *dataset, const char *name)
{
	label(object, dataset);
	json_object_update_new(json_object_get(object, "metadata"),
			       json_pack("{s:s, s:s, s:[{s:s, s:s, s:s, s:s, s:b}]}", "name", name, "namespace",
					 text_at(dataset, "metadata.namespace"), "ownerReferences", "apiVersion",
					 DATASET_GROUP "/" DATASET_VERSION, "kind", "Dataset", "name",
					 text_at(dataset, "metadata.name"), "uid", text_at(dataset, "metadata.uid"),
					 "controller", true));
	return object;
}

static bool is_plain(const struct parent *parent, const char *name)
{
	SCOPED(reference) image = { 0 };

	return reference_parse(&image, name, &(struct error){ 0 }) && image.host &&
	       strings_contain(&parent->options->plain_http_hosts, image.host);
}

/* --plain-http holds for all the registries of a build, so it would send the others' logins in the clear. */
static bool all_are_plain(const struct parent *parent, struct error *err)
{
	const struct build_options *build = &parent->spec->build;
	bool plain = true;

	for (size_t i = 0; i < build->sources.count; i++) {
		const char *image = text_after(build->sources.items[i].from, "image:");

		plain &= !image || is_plain(parent, image);
	}
	for (size_t i = 0; i < build->cache_from.count; i++)
		plain &= is_plain(parent, build->cache_from.items[i]);
	if (plain)
		return true;
	error_of_kind(err, ERROR_USAGE, "the image's registry has no TLS, so the build cannot read from one that has");
	err->errnum = EINVAL;
	return error_hint(err, "bring that image over with `databake copy` first");
}

/* `which` is 0 for the shards, and 1 for the Job that assembles. */
static json_t *new_job(const struct parent *parent, size_t which, const char *build_id, struct error *err)
{
	AUTO_FREE char *name = child_name(parent->dataset, "%s", ""), *id = string_copy(build_id);
	struct k8s_job_options job = parent->spec->job;
	struct build_options options = parent->spec->build;
	const struct k8s_build build = {
		.options = &options,
		.databake_image = parent->options->databake_image,
		.access = { job.registry_secret, parent->options->registry_ca,
			    is_plain(parent, options.tags.items[0]) },
		.for_controller = true,
	};

	if (build.access.plain_http && !all_are_plain(parent, err))
		return NULL;
	job.name = name;
	options.build_id = id;
	AUTO_JSON json_t *result = k8s_build_jobs(&job, &build, NULL, err);
	json_t *made = json_incref(json_array_get(json_object_get(result, "jobs"), which));

	if (!made)
		return NULL;
	label(made, parent->dataset);
	label(k8s_field(made, "spec.template"), parent->dataset);
	annotate(made, REQUEST_ANNOTATION, json_string(parent->request));
	return made;
}

static json_t *numbered(json_t *job, const struct parent *parent, const char *name, json_int_t number)
{
	if (!job)
		return NULL;
	annotate(job, NUMBER_ANNOTATION, json_sprintf("%" JSON_INTEGER_FORMAT, number));
	return adopt(job, parent->dataset, name);
}

json_t *child_shards(const struct parent *parent, const char *name, json_int_t number, struct error *err)
{
	return numbered(new_job(parent, 0, NULL, err), parent, name, number);
}

json_t *child_assemble(const struct parent *parent, const char *build_id, json_int_t number, struct error *err)
{
	AUTO_FREE char *name = child_name(parent->dataset, "-%" JSON_INTEGER_FORMAT "-assemble", number);

	return numbered(new_job(parent, 1, build_id, err), parent, name, number);
}

static json_t *with_hash(json_t *object)
{
	AUTO_FREE char *text = memory_checked(json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS));
	struct digest hash = digest_of(text, strlen(text));

	annotate(object, APPLIED_ANNOTATION, json_string(digest_format(&hash).text));
	return object;
}

json_t *child_cron_job(const struct parent *parent, bool suspended, struct error *err)
{
	AUTO_JSON json_t *job = new_job(parent, 0, NULL, err);
	AUTO_FREE char *name = child_name(parent->dataset, "%s", "");

	if (!job)
		return NULL;
	json_object_del(json_object_get(job, "metadata"), "name");
	json_t *spec = json_pack("{s:s, s:b, s:s, s:{s:O, s:O}}", "schedule", parent->spec->schedule, "suspend",
				 suspended, "concurrencyPolicy", "Forbid", "jobTemplate", "metadata",
				 json_object_get(job, "metadata"), "spec", json_object_get(job, "spec"));

	return with_hash(adopt(json_pack("{s:s, s:s, s:o}", "apiVersion", "batch/v1", "kind", "CronJob", "spec", spec),
			       parent->dataset, name));
}

json_t *child_preload(const struct parent *parent, const char *reference)
{
	AUTO_FREE char *name = child_name(parent->dataset, "-preload");
	json_t *daemon_set = k8s_preload(&(struct preload_request){ .reference = reference,
								    .name = name,
								    .pull_secret = parent->spec->job.registry_secret,
								    .image = parent->options->databake_image,
								    .csi = true,
								    .node_selector = parent->spec->preload_nodes });

	label(k8s_field(daemon_set, "spec.template"), parent->dataset);
	return with_hash(adopt(daemon_set, parent->dataset, name));
}

json_t *child_event(const json_t *dataset, const char *identity, bool is_warning, const char *reason,
		    const char *message)
{
	AUTO_FREE char *mark = k8s_unique_label(reason, identity, K8S_LABEL_LIMIT),
		       *name = child_name(dataset, ".%s", mark);
	const char *namespace = text_at(dataset, "metadata.namespace");
	char now[sizeof("2000-01-01T00:00:00Z")];
	struct tm parts;

	strftime(now, sizeof(now), "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &parts));
	return json_pack("{s:s, s:s, s:{s:s, s:s}, s:{s:s, s:s, s:s, s:s, s:s}, s:s, s:s, s:s, s:{s:s}, s:s, s:s, s:i}",
			 "apiVersion", "v1", "kind", "Event", "metadata", "name", name, "namespace", namespace,
			 "involvedObject", "apiVersion", DATASET_GROUP "/" DATASET_VERSION, "kind", "Dataset",
			 "namespace", namespace, "name", text_at(dataset, "metadata.name"), "uid",
			 text_at(dataset, "metadata.uid"), "type", is_warning ? "Warning" : "Normal", "reason", reason,
			 "message", message, "source", "component", "databake", "firstTimestamp", now, "lastTimestamp",
			 now, "count", 1);
}

static const json_t *find_condition(const json_t *object, const char *type, const char *status)
{
	const json_t *conditions = k8s_field(object, "status.conditions");

	for (size_t i = 0; i < json_array_size(conditions); i++) {
		const json_t *condition = json_array_get(conditions, i);

		if (!strcmp(text_at(condition, "type"), type) && !strcmp(text_at(condition, "status"), status))
			return condition;
	}
	return NULL;
}

bool job_is(const json_t *job, const char *condition)
{
	return find_condition(job, condition, "True") != NULL;
}

static bool is_pod_of(const json_t *pod, const json_t *owner)
{
	const json_t *reference = json_array_get(k8s_field(pod, "metadata.ownerReferences"), 0);

	return !strcmp(text_at(reference, "uid"), text_at(owner, "metadata.uid")) &&
	       !k8s_field(pod, "metadata.deletionTimestamp");
}

static const json_t *container_status(const json_t *pod)
{
	return json_array_get(k8s_field(pod, "status.containerStatuses"), 0);
}

/* A Dataset's author has no command line. */
static const char *adapt_hint(const char *hint)
{
	if (strstr(hint, "add --plain-http"))
		return "hint: add the registry to the chart's plainHTTP, and then set the annotation "
		       "databake.io/rebuild";
	if (strstr(hint, "--ca-file"))
		return "hint: add the certificate authority to the chart's ca, and then set the annotation "
		       "databake.io/rebuild";
	return strstr(hint, "-o DIR in place of --push") ? "hint: in a pod, loopback is the pod itself" : hint;
}

/* A failed pod leaves the end of its log. The error is the last message there, and may have a hint beneath it. */
static char *error_in(const char *log)
{
	static const char mark[] = "databake: ";
	const char *last = text_after(log, mark);

	for (const char *line = log; (line = strchr(line, '\n'));)
		if (text_after(++line, mark))
			last = line + strlen(mark);
	AUTO_FREE char *copy = string_copy(last ? last : log);
	char *hint = strstr(copy, "\n  hint: ");

	if (hint)
		*hint = '\0';
	return string_format("%s%s%s", text_trim(copy), hint ? "; " : "", hint ? adapt_hint(text_trim(hint + 1)) : "");
}

char *pods_last_words(json_t *pods, const json_t *owner, bool succeeded)
{
	const json_t *newest = NULL;
	const char *name;
	json_t *pod;

	json_object_foreach(pods, name, pod)
	{
		const json_t *status = container_status(pod), *ended = k8s_field(status, "state.terminated");

		if (!ended && !json_is_true(json_object_get(status, "ready")))
			ended = k8s_field(status, "lastState.terminated");
		if (ended && is_pod_of(pod, owner) && !number_at(ended, "exitCode") == succeeded &&
		    strcmp(text_at(ended, "finishedAt"), text_at(newest, "finishedAt")) >= 0)
			newest = ended;
	}
	if (!newest)
		return NULL;
	if (succeeded)
		return string_copy(text_at(newest, "message"));
	if (!strcmp(text_at(newest, "reason"), "OOMKilled"))
		return string_copy("its pod ran out of memory; hint: raise `memory`, or `shards`");
	if (*text_at(newest, "message"))
		return error_in(text_at(newest, "message"));
	return string_format("its pod ended with status %" JSON_INTEGER_FORMAT, number_at(newest, "exitCode"));
}

char *pods_obstacle(json_t *pods, const json_t *owner)
{
	const char *name;
	json_t *pod;

	json_object_foreach(pods, name, pod)
	{
		const char *unscheduled = text_at(find_condition(pod, "PodScheduled", "False"), "message");
		const char *why = *unscheduled ? unscheduled : text_at(container_status(pod), "state.waiting.message");

		/* Only the pod's events tell of a volume that cannot be mounted. */
		if (!*why && !strcmp(text_at(container_status(pod), "state.waiting.reason"), "ContainerCreating"))
			why = "it is being created; if that lasts, `kubectl describe pod` says why, such as a missing "
			      "Secret";
		if (*why && is_pod_of(pod, owner))
			return string_format("pod %s waits: %s", name, why);
	}
	return NULL;
}
