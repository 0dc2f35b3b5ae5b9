/* The findings, and the checks of the API server and of the image. */
#include <ctype.h>
#include <string.h>

#include "check_private.h"
#include "databake/base/cancel.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "databake/layer/layer.h"

#define LAZY_HINT "or " DRIVER_HINT

static const char *const statuses[] = { "ok", "warning", "problem", "unchecked" };

unsigned release_of(const char *text)
{
	unsigned parts[3] = { 0 };

	text += *text == 'v';
	for (size_t i = 0; i < COUNT_OF(parts) && isdigit((unsigned char)*text); i++) {
		for (; isdigit((unsigned char)*text); text++)
			parts[i] = MIN(parts[i] * 10 + (unsigned)(*text - '0'), 999U);
		text += *text == '.';
	}
	return RELEASE(parts[0], parts[1], parts[2]);
}

void add_finding(struct cluster_check *state, const char *check, enum finding_status status,
		 const struct node_group *nodes, const char *hint, const char *format, ...)
{
	va_list arguments;
	json_t *finding;
	size_t i;

	va_start(arguments, format);
	AUTO_FREE char *text = string_vformat(format, arguments);
	va_end(arguments);
	AUTO_JSON json_t *message = json_of_name(text);

	json_array_foreach(state->findings, i, finding)
	{
		if (nodes && json_equal(json_object_get(finding, "message"), message)) {
			json_array_extend(json_object_get(finding, "nodes"), nodes->names);
			return;
		}
	}
	json_array_append_new(state->findings, json_pack("{s:s, s:s, s:O, s:s?, s:o}", "check", check, "status",
							 statuses[status], "message", message, "hint", hint, "nodes",
							 nodes ? json_copy(nodes->names) : json_array()));
}

static bool has_image_volume(const json_t *pod)
{
	const json_t *volume;
	size_t i;

	json_array_foreach(k8s_field(pod, "spec.volumes"), i, volume)
	{
		if (json_object_get(volume, "image"))
			return true;
	}
	return false;
}

static void explain_refusal(struct cluster_check *state, unsigned release, const struct error *refusal)
{
	struct error ignored;
	AUTO_JSON json_t *plain = try_pod(state, NULL, NULL, NULL, &ignored);

	if (plain)
		add_finding(state, "gate", FINDING_PROBLEM, NULL, "have the policy allow volumes of type `image`",
			    "the API server takes a pod only without an image volume: %s", refusal->message);
	else if (release >= KUBERNETES_GATE_LOCKED)
		add_finding(state, "gate", FINDING_OK, NULL, NULL, "the ImageVolume gate cannot be off from 1.36 on");
	else
		add_finding(state, "gate", FINDING_UNCHECKED, NULL,
			    "name a namespace in which you may create pods, with --namespace",
			    "the API server's ImageVolume gate, which is %s by default in this version: %s",
			    release >= KUBERNETES_GATE_ON ? "on" : "off", refusal->message);
}

static void check_gate(struct cluster_check *state, const char *version)
{
	unsigned release = release_of(version);
	struct error refusal;

	if (release && release < KUBERNETES_WITH_GATE) {
		add_finding(state, "gate", FINDING_PROBLEM, NULL, "upgrade to 1.35 or later, " LAZY_HINT,
			    "Kubernetes %s has no image volumes, which came in 1.31", version);
		return;
	}
	AUTO_JSON json_t *pod = try_image_volume(state, NULL, &refusal);

	if (!pod)
		explain_refusal(state, release, &refusal);
	else if (has_image_volume(pod))
		add_finding(state, "gate", FINDING_OK, NULL, NULL, "the API server (%s) keeps image volumes", version);
	else
		add_finding(state, "gate", FINDING_PROBLEM, NULL,
			    "set --feature-gates=ImageVolume=true on the API server and the kubelets, " LAZY_HINT,
			    "the ImageVolume gate is off: the API server (%s) drops image volumes without an error",
			    version);
	if (release && release < KUBERNETES_WITH_SUB_PATH && state->options->sub_path)
		add_finding(state, "sub-path", FINDING_PROBLEM, NULL, "mount the whole dataset",
			    "Kubernetes %s takes no subPath on an image volume, which came in 1.33", version);
}

static const char *layer_type_with(const json_t *dataset, const char *word)
{
	const json_t *layer;
	size_t i;

	json_array_foreach(json_object_get(dataset, "layers"), i, layer)
	{
		const char *type = json_string_value(json_object_get(layer, "media_type"));

		if (type && strstr(type, word))
			return type;
	}
	return NULL;
}

const char *erofs_type_of(const json_t *dataset)
{
	return layer_type_with(dataset, "erofs");
}

static void check_image(struct cluster_check *state)
{
	size_t layers = json_array_size(json_object_get(state->dataset, "layers"));

	if (layer_type_with(state->dataset, "squashfs"))
		add_finding(state, "image", FINDING_PROBLEM, NULL, "name the tag without -squashfs, " LAZY_HINT,
			    "no container runtime mounts SquashFS layers");
	if (erofs_type_of(state->dataset))
		add_finding(state, "image", FINDING_UNCHECKED, NULL,
			    "look for snapshotter = \"erofs\" in `containerd config dump` on a node",
			    "containerd's EROFS snapshotter, which these layers need: Kubernetes does not show it");
	if (layers > OVERLAYFS_LAYER_LIMIT)
		add_finding(state, "image", FINDING_PROBLEM, NULL, "build with a larger --layer-size, " LAZY_HINT,
			    "the image has %zu layers, and the kernel stacks at most %d", layers,
			    OVERLAYFS_LAYER_LIMIT);
}

static json_int_t count_of(const json_t *findings, enum finding_status status)
{
	json_int_t count = 0;

	for (size_t i = 0; i < json_array_size(findings); i++)
		count += !strcmp(json_string_value(k8s_field(json_array_get(findings, i), "status")), statuses[status]);
	return count;
}

json_t *k8s_check(const struct k8s_check_options *options, const json_t *dataset, struct report *report,
		  struct error *err)
{
	AUTO_JSON json_t *findings = json_array();
	struct cluster_check state = { options, dataset, report, findings };
	AUTO_JSON json_t *server = kubectl_raw(&state, "/version", err);
	const char *version = json_string_value(json_object_get(server, "gitVersion"));

	if (!version) {
		if (server)
			error_set(err, "the server does not give a Kubernetes version");
		if (!*err->hint)
			error_hint(err, "check that `kubectl version` works, or choose with --context or --kubeconfig");
		error_wrap(err, "ask the cluster");
		return NULL;
	}
	check_driver(&state);
	if (!state.through_driver) {
		check_gate(&state, version);
		check_image(&state);
	}
	check_nodes(&state);
	/* A policy sees only the pod, so the job's CRD must keep its image volume until then. */
	if (!options->csi)
		check_schemas(&state);
	json_decref(state.driver_nodes);
	if (!cancel_check(err))
		return NULL;
	return json_pack("{s:s, s:I, s:I, s:I, s:O}", "server_version", version, "problems",
			 count_of(findings, FINDING_PROBLEM), "warnings", count_of(findings, FINDING_WARNING),
			 "unchecked", count_of(findings, FINDING_UNCHECKED), "findings", findings);
}
