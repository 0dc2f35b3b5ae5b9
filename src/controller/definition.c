/* The CustomResourceDefinition. The chart carries a copy, which a test keeps equal to this. */
#include "api.h"
#include "spec.h"

static json_t *typed(const char *type)
{
	return json_pack("{s:s}", "type", type);
}

/* Takes names and types in turn, up to a NULL. */
static json_t *object_of(const char *const *fields)
{
	json_t *properties = json_object();

	for (; *fields; fields += 2)
		json_object_set_new(properties, fields[0], typed(fields[1]));
	return json_pack("{s:s, s:o}", "type", "object", "properties", properties);
}

static json_t *status_schema(void)
{
	json_t *condition = object_of((const char *[]){ "type", "string", "status", "string", "reason", "string",
							"message", "string", "lastTransitionTime", "string",
							"observedGeneration", "integer", NULL });
	json_t *build = object_of((const char *[]){ "number", "integer", "request", "string", "job", "string", "state",
						    "string", "failure", "string", "lastScheduled", "string", NULL });
	json_t *status = object_of((const char *[]){
		"phase", "string", "reference", "string", "digest", "string", "files", "integer", "bytes", "integer",
		"size", "string", "lastBuildTime", "string", "observedGeneration", "integer", NULL });

	json_object_update_new(
		json_object_get(status, "properties"),
		json_pack("{s:o, s:{s:s, s:o}}", "build", build, "conditions", "type", "array", "items", condition));
	return status;
}

static json_t *column(const char *name, const char *type, const char *path)
{
	return json_pack("{s:s, s:s, s:s}", "name", name, "type", type, "jsonPath", path);
}

json_t *controller_definition(void)
{
	json_t *schema = json_pack("{s:s, s:s, s:[s], s:{s:o, s:o}}", "type", "object", "description",
				   "A dataset that databake bakes into an image, and keeps up to date", "required",
				   "spec", "properties", "spec", spec_schema(), "status", status_schema());
	json_t *columns = json_pack(
		"[ooooo]", column("Phase", "string", ".status.phase"), column("Files", "integer", ".status.files"),
		column("Size", "string", ".status.size"), column("Digest", "string", ".status.digest"),
		column("Age", "date", ".metadata.creationTimestamp"));
	json_t *version = json_pack("{s:s, s:b, s:b, s:{s:{}}, s:o, s:{s:o}}", "name", DATASET_VERSION, "served", true,
				    "storage", true, "subresources", "status", "additionalPrinterColumns", columns,
				    "schema", "openAPIV3Schema", schema);

	/* Removing the definition would delete every Dataset, so `helm uninstall` leaves it. */
	return json_pack("{s:s, s:s, s:{s:s, s:{s:s}}, s:{s:s, s:s, s:{s:s, s:s, s:s}, s:[o]}}", "apiVersion",
			 "apiextensions.k8s.io/v1", "kind", "CustomResourceDefinition", "metadata", "name",
			 "datasets." DATASET_GROUP, "annotations", "helm.sh/resource-policy", "keep", "spec", "group",
			 DATASET_GROUP, "scope", "Namespaced", "names", "kind", "Dataset", "plural", "datasets",
			 "singular", "dataset", "versions", version);
}
