#include "databake/k8s/attach.h"
#include "databake/markup/markup_writer.h"
#include "k8s_dataset.h"

#define PAUSE_IMAGE "registry.k8s.io/pause:3.10"

struct preload_options {
	char *name, *namespace, *pause_image, *databake_image, *pull_secret;
	struct strings node_selector, keys;
	bool native, csi;
};

#define FIELD(name) offsetof(struct preload_options, name)
static const struct option preload_table[] = {
	{ "node-selector", 0, OPTION_LIST, FIELD(node_selector), "KEY=VALUE", "Only on nodes with this label",
	  .check = k8s_check_node_label },
	{ "pull-secret", 0, OPTION_TEXT, FIELD(pull_secret), "SECRET", "The Secret with the registry's credentials",
	  .check = k8s_check_name },
	{ "csi", 0, OPTION_SWITCH, FIELD(csi), NULL,
	  "Fill the node driver's cache; a pod is ready when it holds all the data" },
	K8S_DATABAKE_IMAGE_OPTION(struct preload_options, databake_image),
	KEY_OPTION(struct preload_options),
	{ "native", 0, OPTION_SWITCH, FIELD(native), NULL, K8S_NATIVE_HELP },
	{ "name", 0, OPTION_TEXT, FIELD(name), "NAME", "The DaemonSet's name (default: REPO-HASH-preload)",
	  .check = k8s_check_label },
	{ "namespace", 'n', OPTION_TEXT, FIELD(namespace), "NAME", "Its namespace", .check = k8s_check_label },
	{ "pause-image", 0, OPTION_TEXT, FIELD(pause_image), "IMAGE",
	  "An image that only waits (default: " PAUSE_IMAGE ")", .check = k8s_check_image },
	{ 0 },
};

static bool check_options(const struct preload_options *options, struct error *err)
{
	if (options->csi && (options->native || options->pause_image))
		return error_of_kind(err, ERROR_USAGE,
				     "--native and --pause-image are for an image volume: leave out --csi");
	return options->csi || !options->databake_image ||
	       error_of_kind(err, ERROR_USAGE, "--databake-image is for the node driver's cache: add --csi");
}

static const char *choose_image(const struct invocation *invocation)
{
	const struct preload_options *options = invocation->options;
	const char *own = chosen_databake_image(invocation, options->databake_image);

	if (!options->csi)
		return options->pause_image ? options->pause_image : PAUSE_IMAGE;
	if (!own)
		report_warning(invocation->report, K8S_DEFAULT_IMAGE_WARNING);
	return own ? own : K8S_DEFAULT_IMAGE;
}

static bool run_preload(struct invocation *invocation, struct error *err)
{
	const struct preload_options *options = invocation->options;
	const struct dataset_use use = { .sibling = options->native, .csi = options->csi };
	AUTO_JSON json_t *result =
		check_options(options, err) ? pin_dataset(invocation, &use, &options->keys, err) : NULL;
	SCOPED(buffer) manifest = { 0 };

	if (!result)
		return false;
	const char *reference = json_string_value(json_object_get(result, "reference"));
	AUTO_FREE char *name = options->name ? string_copy(options->name) : k8s_name_after(reference, "-preload");
	AUTO_JSON json_t *daemon_set = k8s_preload(&(struct preload_request){
		.reference = reference,
		.name = name,
		.namespace = options->namespace,
		.image = choose_image(invocation),
		.csi = options->csi,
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
