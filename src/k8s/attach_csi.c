/* The dataset as an inline volume of the node driver. */
#include "attach.h"

static const json_t *source_of(const json_t *volume)
{
	return k8s_is_driver_volume(volume) ? json_object_get(volume, "csi") : NULL;
}

const char *csi_reference(const json_t *volume)
{
	return field_text(json_object_get(source_of(volume), "volumeAttributes"), "reference");
}

const char *csi_secret(const json_t *volume)
{
	return field_text(json_object_get(source_of(volume), "nodePublishSecretRef"), "name");
}

bool csi_is_writable(const json_t *volume)
{
	return !strcmp(field_text(json_object_get(source_of(volume), "volumeAttributes"), "writable"), "true");
}

/* Attributes that the user has added, such as `prefetch`, stay. */
void csi_put(struct attachment *attachment, const struct pod *pod, const char *name)
{
	const struct attach_request *request = attachment->request;
	const char *secret = request->access.pull_secret;

	if (!k8s_is_driver_volume(field_named(pod->spec, "volumes", name)))
		field_put_named(pod->spec, "volumes",
				json_pack("{s:s, s:o}", "name", name, "csi", k8s_driver_volume(request->reference)));
	json_t *volume = field_named(pod->spec, "volumes", name), *source = json_object_get(volume, "csi");
	json_t *attributes = k8s_mapping_at(source, "volumeAttributes");

	field_set_text(attributes, "reference", request->reference);
	if (csi_is_writable(volume) != request->writable) {
		field_set_text(attributes, "writable", request->writable ? "true" : "");
		json_object_set_new(source, "readOnly", json_boolean(!request->writable));
	}
	if (!secret && !*csi_secret(volume))
		secret = pod_only_secret(attachment, pod);
	if (secret)
		field_set_text(k8s_mapping_at(source, "nodePublishSecretRef"), "name", secret);
}
