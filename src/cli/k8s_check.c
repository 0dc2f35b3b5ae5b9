#include "databake/k8s/check.h"

#include "databake/k8s/pod.h"
#include "reading.h"
#include "shown.h"

#define SHOWN_NODES 3
#define FIELD(name) offsetof(struct k8s_check_options, name)

static const struct option table[] = {
	{ "kubeconfig", 0, OPTION_TEXT, FIELD(kubeconfig), "F", "kubectl's configuration file" },
	{ "context", 0, OPTION_TEXT, FIELD(context), "NAME", "kubectl's context" },
	{ "namespace", 'n', OPTION_TEXT, FIELD(namespace), "NAME", "Where the job will run", .check = k8s_check_label },
	{ "selector", 'l', OPTION_TEXT, FIELD(selector), "LABELS", "Check only these nodes, such as pool=gpu" },
	{ "sub-path", 0, OPTION_TEXT, FIELD(sub_path), "P", "The job mounts only this directory of the dataset" },
	{ "csi", 0, OPTION_SWITCH, FIELD(csi), NULL, "The job has the node driver's volume, from `k8s attach --csi`" },
	{ 0 },
};

static void add_nodes(struct buffer *line, const json_t *names)
{
	size_t count = json_array_size(names);

	for (size_t i = 0; i < MIN(count, SHOWN_NODES); i++) {
		buffer_add_string(line, i ? ", " : " (on ");
		text_add_printable(line, json_string_value(json_array_get(names, i)));
	}
	if (count > SHOWN_NODES)
		buffer_format(line, " and %s more", text_of_count(count - SHOWN_NODES).text);
	if (count)
		buffer_add_char(line, ')');
}

static void print_finding(const json_t *finding)
{
	const char *hint = json_string_value(json_object_get(finding, "hint"));
	SCOPED(buffer) line = { 0 };

	text_add_printable(&line, json_string_value(json_object_get(finding, "message")));
	add_nodes(&line, json_object_get(finding, "nodes"));
	print_line("%-11s%s", json_string_value(json_object_get(finding, "status")), buffer_text(&line));
	if (hint)
		print_line("%-11shint: %s", "", hint);
}

static void print_findings(const json_t *result)
{
	const json_t *findings = json_object_get(result, "findings");
	uint64_t problems = (uint64_t)json_integer_value(json_object_get(result, "problems"));
	uint64_t warnings = (uint64_t)json_integer_value(json_object_get(result, "warnings"));

	for (size_t i = 0; i < json_array_size(findings); i++)
		print_finding(json_array_get(findings, i));
	print_line("%s problem%s, %s warning%s, %s not checked", text_of_count(problems).text, text_plural(problems),
		   text_of_count(warnings).text, text_plural(warnings),
		   shown_number(result, "unchecked", text_of_count).text);
}

static bool check_sub_path(struct operand *operand, const char *path, struct report *report, struct error *err)
{
	struct image *files = operand_files(operand, report, err);
	SCOPED(node_list) owner = { 0 };
	const struct node *node = files ? image_find(files, path, true, &owner, err) : NULL;

	if (node && node->type != NODE_DIR)
		return error_set(err, "--sub-path: %s is a file, and an image volume mounts only directories", path);
	return node || error_wrap(err, "--sub-path");
}

static json_t *describe(struct invocation *invocation, struct error *err)
{
	const struct k8s_check_options *options = invocation->options;
	SCOPED(operand) operand = { 0 };
	struct image *ranged;
	json_t *dataset;

	if (!operand_open(&operand, invocation->operands.items[0], invocation, err) ||
	    (options->sub_path && !check_sub_path(&operand, options->sub_path, invocation->report, err)))
		return NULL;
	dataset = image_by_ranges(operand.image, &ranged, err) ? dataset_describe(operand.image, NULL, err) : NULL;
	if (!dataset)
		return NULL;
	const struct layer_info *first = operand.image->layer_count ? operand.image->layers : NULL;

	json_object_set_new(dataset, "reference", operand_pinned(&operand));
	json_object_set_new(dataset, "default_layers", json_boolean(first && first->ours && !*first->compression));
	json_object_set_new(dataset, "lazy", json_boolean(ranged));
	if (!operand.reference.layout)
		json_object_set_new(dataset, "pod_reference", operand_pinned(&operand));
	return dataset;
}

static bool run(struct invocation *invocation, struct error *err)
{
	AUTO_JSON json_t *dataset = invocation->operands.count ? describe(invocation, err) : NULL;

	if (invocation->operands.count && !dataset)
		return false;
	struct k8s_check_options *options = invocation->options;

	options->environment = invocation->environment;
	AUTO_JSON json_t *result = k8s_check(options, dataset, invocation->report, err);

	if (!result)
		return false;
	json_object_set(result, "reference", dataset ? json_object_get(dataset, "reference") : json_null());
	console_end_progress(invocation->report);
	if (invocation->common.json)
		print_json(result);
	else
		print_findings(result);
	if (json_integer_value(json_object_get(result, "problems")))
		invocation->exit_code = EXIT_FOUND;
	return true;
}

const struct command command_k8s_check = {
	.name = "k8s check",
	.operands = "[IMAGE]",
	.summary = "Ask a cluster what would keep a pod from mounting a dataset",
	.details = "Runs your kubectl, and changes nothing. With IMAGE, also checks its layers and the nodes' disks.\n"
		   "Exits with 3 if it finds a problem. What you may not read is listed as unchecked.\n\n"
		   "Example:\n"
		   "  databake k8s check ghcr.io/acme/coco:2017 --context prod -n training -l pool=gpu",
	.max_operands = 1,
	.groups = { { "Cluster", table } },
	.options_size = sizeof(struct k8s_check_options),
	.run = run,
};
