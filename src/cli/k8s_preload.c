#include "databake/k8s/attach.h"
#include "databake/markup/markup_writer.h"
#include "k8s_dataset.h"

#define PAUSE_IMAGE "registry.k8s.io/pause:3.10"

struct preload_options {
	char *name, *namespace, *pause_image, *pull_secret;
	struct strings node_selector;
	bool native;
};

#define FIELD(name) offsetof(struct preload_options, name)
static const struct option preload_table[] = {
	{ "node-selector", 0, OPTION_LIST, FIELD(node_selector), "KEY=VALUE", "Only on nodes with this label",
	  .check = k8s_check_node_label },
	{ "pull-secret", 0, OPTION_TEXT, FIELD(pull_secret), "SECRET", "The Secret with the registry's credentials",
	  .check = k8s_check_name },
	{ "native", 0, OPTION_SWITCH, FIELD(native), NULL, K8S_NATIVE_HELP },
	{ "name", 0, OPTION_TEXT, FIELD(name), "NAME", "The DaemonSet's name (default: REPO-HASH-preload)",
	  .check = k8s_check_label },
	{ "namespace", 'n', OPTION_TEXT, FIELD(namespace), "NAME", "Its namespace", .check = k8s_check_label },
	{ "pause-image", 0, OPTION_TEXT, FIELD(pause_image), "IMAGE",
	  "An image that only waits (default: " PAUSE_IMAGE ")", .check = k8s_check_image },
	{ 0 },
};

static bool run_preload(struct invocation *invocation, struct error *err)
{
	const struct preload_options *options = invocation->options;
	AUTO_JSON json_t *result = pin_dataset(invocation, &(struct dataset_use){ .sibling = options->native }, err);
	SCOPED(buffer) manifest = { 0 };

	if (!result)
		return false;
	const char *reference = json_string_value(json_object_get(result, "reference"));
	AUTO_FREE char *name = options->name ? string_copy(options->name) : k8s_name_after(reference, "-preload");
	AUTO_JSON json_t *daemon_set = k8s_preload(&(struct preload_request){
		.reference = reference,
		.name = name,
		.namespace = options->namespace,
		.pause_image = options->pause_image ? options->pause_image : PAUSE_IMAGE,
		.pull_secret = options->pull_secret,
		.node_selector = options->node_selector,
	});

	markup_add_document(&manifest, daemon_set);
	json_object_set_new(result, "name", json_string(name));
	print_manifest(invocation, result, &manifest);
	return true;
}

const struct command command_k8s_preload = {
	.name = "k8s preload",
	.operands = "IMAGE",
	.summary = "Print a DaemonSet that pulls a dataset ahead of a job and keeps it",
	.details =
		K8S_IMAGE_HELP "\n\n"
			       "  databake k8s preload ghcr.io/acme/coco:2017 --node-selector pool=gpu >preload.yaml\n"
			       "  kubectl apply -f preload.yaml && kubectl rollout status -f preload.yaml",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", preload_table } },
	.options_size = sizeof(struct preload_options),
	.run = run_preload,
};
