#include "csi.h"

#include <limits.h>
#include <string.h>

#include "csi.pb-c.h"
#include "databake/base/text.h"
#include "databake/cache/cache.h"
#include "message.h"
#include "registration.pb-c.h"

#define KUBELET_PREFIX "csi.storage.k8s.io/"
#define ID_LIMIT 512
#define SECRET_LIMIT (256 * KiB)

static bool get_info(void *context, const void *request, struct buffer *reply, struct error *err)
{
	const struct csi_service *self = context;
	Pluginregistration__Info info = PLUGINREGISTRATION__INFO__INIT;
	char *versions[] = { (char *)"1.0.0" };

	(void)request, (void)err;
	info.type = (char *)"CSIPlugin";
	info.name = (char *)NODE_DRIVER_NAME;
	info.endpoint = (char *)self->endpoint;
	info.supported_versions = versions;
	info.n_supported_versions = COUNT_OF(versions);
	return grpc_reply(reply, &info.base);
}

static bool note_registration(void *context, const void *request, struct buffer *reply, struct error *err)
{
	const struct csi_service *self = context;
	const Pluginregistration__Status *status = request;

	(void)reply, (void)err;
	if (status->plugin_registered)
		event_say(self->log, REPORT_NOTICE, "registered", "the kubelet has registered " NODE_DRIVER_NAME);
	else
		event_say(self->log, REPORT_WARNING, "not-registered", "the kubelet says: %s", status->error);
	return true;
}

static bool get_plugin_info(void *context, const void *request, struct buffer *reply, struct error *err)
{
	Csi__V1__PluginInfo info = CSI__V1__PLUGIN_INFO__INIT;

	(void)context, (void)request, (void)err;
	info.name = (char *)NODE_DRIVER_NAME;
	info.vendor_version = (char *)DATABAKE_VERSION;
	return grpc_reply(reply, &info.base);
}

static bool get_node_info(void *context, const void *request, struct buffer *reply, struct error *err)
{
	Csi__V1__NodeInfo info = CSI__V1__NODE_INFO__INIT;

	(void)request, (void)err;
	info.node_id = (char *)((const struct csi_service *)context)->node_name;
	return grpc_reply(reply, &info.base);
}

static bool check_place(const struct csi_service *self, const struct volume_request *volume, struct error *err)
{
	const char *target = volume->target, *rest = text_after(target, self->kubelet_dir);

	if (!*volume->id || strlen(volume->id) > ID_LIMIT)
		return error_of_kind(err, ERROR_USAGE, "a volume's id has 1 to %d bytes", ID_LIMIT);
	if (rest && rest[0] == '/' && rest[1] && !strstr(rest, "/..") && !strstr(rest, "//") &&
	    !text_ends_with(rest, "/.") && strlen(target) < PATH_MAX && text_is_utf8(target))
		return true;
	error_of_kind(err, ERROR_USAGE, "the target \"%.300s\" does not lie beneath %s", target, self->kubelet_dir);
	return error_hint(err, "set the chart's kubeletDir to the kubelet's --root-dir");
}

static const char *find_entry(Csi__V1__Entry *const *entries, size_t count, const char *key, const char *otherwise)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(entries[i]->key, key) == 0)
			return entries[i]->value;
	return otherwise;
}

/* The kubelet publishes a volume again every minute, which must not fail. So its content is not judged here. */
static bool publish(void *context, const void *request, struct buffer *reply, struct error *err)
{
	const struct csi_service *self = context;
	const Csi__V1__Publish *call = request;
	Csi__V1__Entry *const *entries = call->volume_context;
	size_t count = call->n_volume_context;
	AUTO_JSON json_t *attributes = json_object();
	AUTO_FREE char *pod = string_format("%s/%s", find_entry(entries, count, KUBELET_PREFIX "pod.namespace", ""),
					    find_entry(entries, count, KUBELET_PREFIX "pod.name", ""));
	const char *secret = find_entry(call->secrets, call->n_secrets, ".dockerconfigjson",
					find_entry(call->secrets, call->n_secrets, ".dockercfg", NULL));
	const struct volume_request volume = { .id = call->volume_id,
					       .target = call->target_path,
					       .read_only = call->readonly,
					       .attributes = attributes,
					       .pod = pod,
					       .secret = secret && strlen(secret) <= SECRET_LIMIT ? secret : NULL,
					       .has_other_secret = call->n_secrets > 0 };

	(void)reply;
	for (size_t i = 0; i < count; i++) {
		AUTO_JSON json_t *key = json_of_name(entries[i]->key);

		if (!text_after(entries[i]->key, KUBELET_PREFIX))
			json_object_set_new(attributes, json_string_value(key), json_of_name(entries[i]->value));
	}
	return check_place(self, &volume, err) && self->publish(self->context, &volume, err);
}

static bool unpublish(void *context, const void *request, struct buffer *reply, struct error *err)
{
	const struct csi_service *self = context;
	const Csi__V1__Unpublish *call = request;
	const struct volume_request volume = { call->volume_id, call->target_path };

	(void)reply;
	return check_place(self, &volume, err) && self->unpublish(self->context, &volume, err);
}

const struct grpc_method csi_methods[] = {
	{ "/pluginregistration.Registration/GetInfo", &pluginregistration__empty__descriptor, get_info },
	{ "/pluginregistration.Registration/NotifyRegistrationStatus", &pluginregistration__status__descriptor,
	  note_registration },
	{ "/csi.v1.Identity/GetPluginInfo", &csi__v1__empty__descriptor, get_plugin_info },
	{ "/csi.v1.Identity/GetPluginCapabilities", &csi__v1__empty__descriptor },
	{ "/csi.v1.Identity/Probe", &csi__v1__empty__descriptor },
	{ "/csi.v1.Node/NodeGetInfo", &csi__v1__empty__descriptor, get_node_info },
	{ "/csi.v1.Node/NodeGetCapabilities", &csi__v1__empty__descriptor },
	{ "/csi.v1.Node/NodePublishVolume", &csi__v1__publish__descriptor, publish },
	{ "/csi.v1.Node/NodeUnpublishVolume", &csi__v1__unpublish__descriptor, unpublish },
	{ 0 },
};

static bool check_names(json_t *attributes, struct error *err)
{
	const char *key;
	json_t *value;

	json_object_foreach(attributes, key, value)
	{
		if (strcmp(key, "reference") != 0 && strcmp(key, "prefetch") != 0 && strcmp(key, "writable") != 0)
			return error_of_kind(err, ERROR_USAGE, "\"%.100s\" is not an attribute of this driver", key) ||
			       error_hint(err, "volumeAttributes takes reference, prefetch and writable");
	}
	return true;
}

static bool parse_writable(struct volume_options *options, const struct volume_request *request, bool allowed,
			   struct error *err)
{
	const char *text = text_field(request->attributes, "writable");

	options->writable = strcmp(text, "true") == 0;
	if (!options->writable)
		return !*text || strcmp(text, "false") == 0 ||
		       error_of_kind(err, ERROR_USAGE, "the attribute writable is \"true\" or \"false\"");
	if (!allowed)
		return error_of_kind(err, ERROR_USAGE, "this cluster allows no writable volumes") ||
		       error_hint(err, "its administrator can set the chart's allowWritable");
	return !request->read_only || error_of_kind(err, ERROR_USAGE, "the volume is both writable and readOnly") ||
	       error_hint(err, "set readOnly: false");
}

bool volume_options_parse(struct volume_options *options, const struct volume_request *request, bool allow_writable,
			  struct error *err)
{
	const char *reference = text_field(request->attributes, "reference");

	options->prefetch = text_field(request->attributes, "prefetch");
	if (!check_names(request->attributes, err) || !parse_writable(options, request, allow_writable, err) ||
	    (*options->prefetch && !prefetch_mode_parse(options->prefetch, &(enum prefetch_mode){ 0 }, err)))
		return false;
	if (!request->secret && request->has_other_secret)
		return error_of_kind(err, ERROR_USAGE,
				     "the volume's Secret has no .dockerconfigjson of up to 256 KiB") ||
		       error_hint(err, "make it with `kubectl create secret docker-registry`");
	if (!*reference || text_after(reference, "oci:"))
		return error_of_kind(err, ERROR_USAGE, "the volume names no image in a registry") ||
		       error_hint(err, "set volumeAttributes.reference to HOST/REPOSITORY:TAG");
	return reference_parse(&options->image, reference, err);
}

void volume_options_release(struct volume_options *options)
{
	reference_release(&options->image);
}
