/* Server-side dry runs, which show what feature gates and admission policies would do to a job's pod. */
#include "check_private.h"

/* It meets the restricted Pod Security level and names its resources, so that policies and quotas let it pass. */
static json_t *trial_pod(void)
{
	static const char text[] =
		"{\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"generateName\": \"databake-check-\"},"
		" \"spec\": {\"securityContext\": {\"runAsNonRoot\": true, \"seccompProfile\": {\"type\": "
		"\"RuntimeDefault\"}},"
		" \"containers\": [{\"name\": \"check\", \"image\": \"example.invalid/check:1\","
		" \"resources\": {\"limits\": {\"cpu\": \"100m\", \"memory\": \"128Mi\"}},"
		" \"securityContext\": {\"allowPrivilegeEscalation\": false, \"capabilities\": {\"drop\": "
		"[\"ALL\"]}}}]}}";

	return memory_checked(json_loads(text, 0, NULL));
}

json_t *try_pod(const struct cluster_check *state, const char *type, json_t *source, const char *label,
		struct error *err)
{
	static const char *const arguments[] = { "create",        "--dry-run=server", "--validate=false",
						 "--output=json", "--filename=-",     NULL };
	AUTO_JSON json_t *pod = trial_pod();

	if (type)
		k8s_add_volume(pod, json_array_get(k8s_field(pod, "spec.containers"), 0), "dataset", "/data", false,
			       type, source);
	if (label)
		json_object_set_new(k8s_mapping_at(json_object_get(pod, "metadata"), "labels"), label,
				    json_string("true"));
	return kubectl_json(state, arguments, pod, err);
}

json_t *try_image_volume(const struct cluster_check *state, const char *label, struct error *err)
{
	const char *reference = json_string_value(json_object_get(state->dataset, "pod_reference"));

	return try_pod(state, "image", json_pack("{s:s}", "reference", reference ? reference : TRIAL_REFERENCE), label,
		       err);
}

bool has_driver_volume(const json_t *pod)
{
	const json_t *volume;
	size_t i;

	json_array_foreach(k8s_field(pod, "spec.volumes"), i, volume)
	{
		if (k8s_is_driver_volume(volume))
			return true;
	}
	return false;
}
