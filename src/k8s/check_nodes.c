/* The nodes' runtimes, kubelets and kernels. */
#include <string.h>

#include "check_private.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"

/* Each costs two runs of kubectl. */
#define ASKED_KUBELET_LIMIT 12
#define CRI_O_LAYER_LIMIT 128
#define OLD_EROFS_TYPE "application/vnd.oci.image.layer.v1.erofs"
#define FAULTY_SNAPSHOTTER_HINT "upgrade containerd, or " DRIVER_HINT
#define PLAIN_TAG_HINT "name the tag without -erofs"

/* Whole nodes are mostly lists of images, which a large cluster has gigabytes of. */
static const char node_columns[] =
	"--output=jsonpath={range .items[*]}{.metadata.name}|{.status.nodeInfo.containerRuntimeVersion}|"
	"{.status.nodeInfo.kubeletVersion}|{.status.nodeInfo.kernelVersion}|{.status.capacity.ephemeral-storage}|"
	"{.status.nodeInfo.operatingSystem}|{.spec.taints[*].key}{\"\\n\"}{end}";
enum {
	NAME,
	RUNTIME,
	KUBELET,
	KERNEL,
	DISK,
	SYSTEM,
	TAINTS,
	COLUMN_COUNT
};

static bool takes_jobs(const char *const *columns)
{
	return strcmp(columns[SYSTEM], "windows") != 0 &&
	       !strstr(columns[TAINTS], "node-role.kubernetes.io/control-plane");
}

static void add_node(struct node_groups *groups, const char *const *columns)
{
	struct node_group node = { columns[RUNTIME], columns[KUBELET], columns[KERNEL] };
	size_t i = 0;

	if (!text_to_size(columns[DISK], &node.disk))
		node.disk = 0;
	for (; i < groups->count; i++) {
		const struct node_group *group = &groups->items[i];

		if (group->disk == node.disk && !strcmp(group->runtime, node.runtime) &&
		    !strcmp(group->kubelet, node.kubelet) && !strcmp(group->kernel, node.kernel))
			break;
	}
	if (i == groups->count) {
		node.names = json_array();
		LIST_PUSH(groups, node);
	}
	json_array_append_new(groups->items[i].names, json_of_name(columns[NAME]));
}

void node_groups_parse(struct node_groups *groups, char *listing, bool selected)
{
	for (char *line; listing && (line = text_next_line(&listing));) {
		const char *columns[COLUMN_COUNT];

		for (size_t i = 0; i < COLUMN_COUNT; i++)
			columns[i] = line ? strsep(&line, "|") : "";
		if (*columns[NAME] && (selected || takes_jobs(columns)))
			add_node(groups, columns);
	}
}

void node_groups_release(struct node_groups *groups)
{
	for (size_t i = 0; i < groups->count; i++)
		json_decref(groups->items[i].names);
	free(groups->items);
}

static const struct runtime {
	const char *prefix, *name;
	unsigned with_volumes, with_sub_path;
	const char *upgrade;
} runtimes[] = {
	{ "containerd://", "containerd", RELEASE(2, 1, 0), RELEASE(2, 2, 0),
	  "upgrade to containerd 2.2 or later, or " DRIVER_HINT },
	{ "cri-o://", "CRI-O", RELEASE(1, 31, 0), RELEASE(1, 33, 0),
	  "upgrade to CRI-O 1.33 or later, or " DRIVER_HINT },
};
#define CONTAINERD (&runtimes[0])

static void check_erofs(struct cluster_check *state, const struct node_group *group, unsigned release, const char *type)
{
	unsigned kernel = release_of(group->kernel);
	bool small_blocks = json_is_true(json_object_get(state->dataset, "default_layers"));

	if (release >= RELEASE(2, 2, 0) && release <= RELEASE(2, 2, 7))
		add_finding(state, "erofs", FINDING_PROBLEM, group, FAULTY_SNAPSHOTTER_HINT,
			    "image volumes fail on the EROFS snapshotter of containerd 2.2.0 to 2.2.7");
	else if (release >= RELEASE(2, 3, 0) && release <= RELEASE(2, 3, 4))
		add_finding(state, "erofs", FINDING_PROBLEM, group, FAULTY_SNAPSHOTTER_HINT,
			    "image volumes fail on the EROFS snapshotter of containerd 2.3.0 to 2.3.4");
	if (release < RELEASE(2, 3, 0) && !text_ends_with(type, ".erofs"))
		add_finding(state, "erofs", FINDING_PROBLEM, group, "build with --erofs-media-type " OLD_EROFS_TYPE,
			    "containerd 2.%u refuses layers of type %s", release < RELEASE(2, 2, 0) ? 1 : 2, type);
	else if (release >= RELEASE(2, 3, 0) && !text_after(type, "application/vnd.erofs.layer"))
		add_finding(state, "erofs", FINDING_PROBLEM, group, "build without --erofs-media-type",
			    "containerd 2.3 and later refuse layers of type %s", type);
	if (kernel && kernel < RELEASE(6, 4, 0) && small_blocks)
		add_finding(state, "erofs", FINDING_PROBLEM, group, PLAIN_TAG_HINT,
			    "Linux %s cannot mount these EROFS layers, which need 6.4", group->kernel);
}

static void check_layers(struct cluster_check *state, const struct node_group *group, const struct runtime *runtime,
			 unsigned release)
{
	const char *erofs = erofs_type_of(state->dataset);
	size_t layers = json_array_size(json_object_get(state->dataset, "layers"));

	if (erofs && runtime == CONTAINERD)
		check_erofs(state, group, release, erofs);
	else if (erofs)
		add_finding(state, "erofs", FINDING_PROBLEM, group, PLAIN_TAG_HINT, "CRI-O mounts no EROFS layers");
	if (runtime != CONTAINERD && layers > CRI_O_LAYER_LIMIT)
		add_finding(state, "image", FINDING_WARNING, group, "build with a larger --layer-size",
			    "the image has %zu layers, and CRI-O has failed on more than %d", layers,
			    CRI_O_LAYER_LIMIT);
}

static void check_runtime(struct cluster_check *state, const struct node_group *group)
{
	const struct runtime *runtime = NULL;
	const char *version = NULL;

	for (size_t i = 0; i < COUNT_OF(runtimes) && !version; i++) {
		runtime = &runtimes[i];
		version = text_after(group->runtime, runtime->prefix);
	}
	unsigned release = version ? release_of(version) : 0;

	if (!release) {
		add_finding(state, "runtime", FINDING_UNCHECKED, group,
			    "containerd 2.1 and CRI-O 1.31 are known to work",
			    "whether the runtime \"%s\" has image volumes", group->runtime);
		return;
	}
	if (release < runtime->with_volumes) {
		add_finding(state, "runtime", FINDING_PROBLEM, group, runtime->upgrade,
			    "%s %s is too old for image volumes", runtime->name, version);
		return;
	}
	add_finding(state, "runtime", FINDING_OK, group, NULL, "%s %s has image volumes", runtime->name, version);
	if (release < runtime->with_sub_path)
		add_finding(state, "sub-path", state->options->sub_path ? FINDING_PROBLEM : FINDING_WARNING, group,
			    runtime->upgrade, "%s %s ignores subPath on an image volume, and mounts the whole dataset",
			    runtime->name, version);
	check_layers(state, group, runtime, release);
}

/* Only the first node of a group is asked. */
static json_t *ask_kubelet(struct cluster_check *state, const struct node_group *group, const char *page,
			   bool within_limit, struct error *err)
{
	SCOPED(buffer) path = { 0 };

	if (!within_limit) {
		error_set(err, "only the first %d kinds of node are asked", ASKED_KUBELET_LIMIT);
		return NULL;
	}
	buffer_add_string(&path, "/api/v1/nodes/");
	text_add_percent_encoded(&path, json_string_value(json_array_get(group->names, 0)), "");
	buffer_format(&path, "/proxy/%s", page);
	return kubectl_raw(state, path.data, err);
}

static void check_kubelet(struct cluster_check *state, const struct node_group *group, bool within_limit)
{
	unsigned release = release_of(group->kubelet);
	struct error err;

	if (release >= KUBERNETES_GATE_LOCKED)
		return;
	if (release && release < KUBERNETES_WITH_GATE) {
		add_finding(state, "kubelet", FINDING_PROBLEM, group, "upgrade the nodes to 1.35 or later",
			    "kubelet %s has no image volumes, which came in 1.31", group->kubelet);
		return;
	}
	AUTO_JSON json_t *config = ask_kubelet(state, group, "configz", within_limit, &err);
	const json_t *gate = k8s_field(config, "kubeletconfig.featureGates.ImageVolume");
	const json_t *all =
		k8s_field(config, release >= KUBERNETES_WITH_SUB_PATH ? "kubeletconfig.featureGates.AllBeta"
								      : "kubeletconfig.featureGates.AllAlpha");
	const json_t *setting = gate ? gate : all;

	if (!config) {
		report_detail(state->report, "%s", err.message);
		add_finding(
			state, "kubelet", FINDING_UNCHECKED, group,
			"that takes the right to get nodes/proxy; --verbose shows the answer",
			"the kubelet's ImageVolume gate, which is %s by default in %s: its settings could not be read",
			release >= KUBERNETES_GATE_ON ? "on" : "off", group->kubelet);
	} else if (setting ? json_is_true(setting) : release >= KUBERNETES_GATE_ON) {
		add_finding(state, "kubelet", FINDING_OK, group, NULL, "the kubelet's ImageVolume gate is on");
	} else {
		add_finding(state, "kubelet", FINDING_PROBLEM, group,
			    "add `featureGates: {ImageVolume: true}` to its configuration",
			    "the kubelet's ImageVolume gate is off");
	}
}

static void check_group(struct cluster_check *state, const struct node_group *group, bool within_limit)
{
	struct error err;

	check_driver_nodes(state, group);
	if (state->through_driver)
		return;
	check_runtime(state, group);
	check_kubelet(state, group, within_limit);
	if (!state->dataset)
		return;
	AUTO_JSON json_t *stats = ask_kubelet(state, group, "stats/summary", within_limit, &err);

	check_disk(state, group, stats);
}

void check_nodes(struct cluster_check *state)
{
	const char *selector = state->options->selector;
	AUTO_FREE char *flag = selector ? string_format("--selector=%s", selector) : NULL;
	SCOPED(buffer) listing = { 0 };
	SCOPED(node_groups) groups = { 0 };
	struct error err;

	if (!kubectl_run(state, (const char *[]){ "get", "nodes", node_columns, flag, NULL }, NULL, &listing, &err)) {
		add_finding(state, "nodes", FINDING_UNCHECKED, NULL, "that takes the right to list nodes",
			    "the nodes' runtimes, kubelets and disks: %s", err.message);
		return;
	}
	node_groups_parse(&groups, listing.data, selector != NULL);
	if (!groups.count)
		add_finding(state, "nodes", FINDING_UNCHECKED, NULL,
			    "if the cluster scales from zero, ask while a job runs",
			    "the nodes' runtimes, kubelets and disks: no node %s",
			    selector ? "fits the selector" : "takes jobs");
	for (size_t i = 0; i < groups.count; i++)
		check_group(state, &groups.items[i], i < ASKED_KUBELET_LIMIT);
}
