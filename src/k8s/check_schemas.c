/*
 * The API server prunes what a CRD's schema lacks, and a volume left with no source becomes an empty directory. The
 * schemas come from its OpenAPI documents, which every user may read, unlike the CRDs themselves.
 */
#include <string.h>

#include "check_private.h"
#include "databake/base/text.h"

static const char *const groups[] = { "kubeflow.org", "trainer.kubeflow.org", "jobset.x-k8s.io", "ray.io",
				      "batch.volcano.sh" };
/* The groups also hold notebooks, profiles and the like. */
static const char *const kind_endings[] = { "Job", "JobSet", "TrainingRuntime", "RayCluster", "RayService" };

struct volume_counts {
	unsigned all, pruning;
};

/* jansson has bounded the depth. */
static void count_volumes(const json_t *schema, struct volume_counts *counts)
{
	json_t *properties = json_object_get(schema, "properties"), *property;
	const char *name;

	if (!schema)
		return;
	if (json_object_get(properties, "emptyDir") && json_object_get(properties, "persistentVolumeClaim")) {
		counts->all++;
		counts->pruning += !json_object_get(properties, "image") &&
				   !json_is_true(json_object_get(schema, "x-kubernetes-preserve-unknown-fields"));
		return;
	}
	json_object_foreach(properties, name, property)
	{
		count_volumes(property, counts);
	}
	count_volumes(json_object_get(schema, "items"), counts);
	count_volumes(json_object_get(schema, "additionalProperties"), counts);
}

static bool is_job(const char *kind)
{
	for (size_t i = 0; kind && i < COUNT_OF(kind_endings); i++)
		if (text_ends_with(kind, kind_endings[i]))
			return true;
	return false;
}

static void check_kind(struct cluster_check *state, const char *api_version, const json_t *schema)
{
	const json_t *identity = json_array_get(json_object_get(schema, "x-kubernetes-group-version-kind"), 0);
	const char *kind = json_string_value(json_object_get(identity, "kind"));
	struct volume_counts counts = { 0 };

	if (is_job(kind))
		count_volumes(schema, &counts);
	if (counts.pruning)
		add_finding(state, "crd", FINDING_PROBLEM, NULL,
			    strcmp(api_version, "kubeflow.org/v1") == 0
				    ? "upgrade the operator, not only its CRD: Kubeflow's training operator to 1.9 or "
				      "later; or " DRIVER_HINT
				    : "upgrade the operator, not only its CRD; or " DRIVER_HINT,
			    "the CRD of %s (%s) prunes `image` from volumes, so a job would get an empty directory",
			    kind, api_version);
	else if (counts.all)
		add_finding(state, "crd", FINDING_OK, NULL, NULL, "the CRD of %s (%s) keeps image volumes", kind,
			    api_version);
}

static void check_api(struct cluster_check *state, const char *api_version)
{
	AUTO_FREE char *path = string_format("/openapi/v3/apis/%s", api_version);
	struct error err;
	AUTO_JSON json_t *document = kubectl_raw(state, path, &err);
	const char *name;
	json_t *schema;

	if (!document)
		add_finding(state, "crd", FINDING_UNCHECKED, NULL, NULL, "the CRDs of %s: %s", api_version,
			    err.message);
	json_object_foreach(k8s_field(document, "components.schemas"), name, schema)
	{
		check_kind(state, api_version, schema);
	}
}

void check_schemas(struct cluster_check *state)
{
	struct error err;
	AUTO_JSON json_t *index = kubectl_raw(state, "/openapi/v3", &err);
	size_t before = json_array_size(state->findings);
	const char *path;
	json_t *entry;

	if (!index)
		add_finding(state, "crd", FINDING_UNCHECKED, NULL, NULL, "whether a CRD prunes `image`: %s",
			    err.message);
	json_object_foreach(json_object_get(index, "paths"), path, entry)
	{
		const char *api_version = text_after(path, "apis/");

		for (size_t i = 0; api_version && i < COUNT_OF(groups); i++) {
			const char *rest = text_after(api_version, groups[i]);

			if (rest && *rest == '/')
				check_api(state, api_version);
		}
	}
	if (json_array_size(state->findings) == before)
		add_finding(state, "crd", FINDING_OK, NULL, NULL,
			    "no CRD of Kubeflow, JobSet, Ray or Volcano restricts a job's volumes");
}
