/* Whether the node driver is there, and whether a job's volume would reach it. */
#include <string.h>

#include "check_private.h"
#include "databake/base/text.h"

#define INSTALL_HINT "install databake's Helm chart, and pods start at once and fetch only what they read"
#define KERNEL_WITH_RESEND RELEASE(6, 9, 0)

static void look_for_driver(struct cluster_check *state)
{
	static const char *const arguments[] = { "get",           "csidriver", K8S_DRIVER, "--ignore-not-found",
						 "--output=name", NULL };
	SCOPED(buffer) name = { 0 };
	struct error err;

	if (!kubectl_run(state, arguments, NULL, &name, &err)) {
		add_finding(state, "driver", FINDING_UNCHECKED, NULL, "that takes the right to get csidrivers",
			    "whether the node driver is installed: %s", err.message);
		return;
	}
	state->has_driver = name.size > 0;
	if (state->has_driver)
		add_finding(state, "driver", FINDING_OK, NULL, NULL, "the node driver is installed");
	else if (state->through_driver)
		add_finding(state, "driver", FINDING_PROBLEM, NULL, INSTALL_HINT,
			    "the node driver is not installed, so a pod with its volume would never start");
	else
		add_finding(state, "driver", FINDING_OK, NULL, INSTALL_HINT,
			    "the node driver is not installed, so a pod waits until its whole dataset is pulled");
}

static void list_driver_nodes(struct cluster_check *state)
{
	static const char *const arguments[] = {
		"get", "csinodes",
		"--output=jsonpath={range .items[*]}{.metadata.name} {.spec.drivers[*].name} {\"\\n\"}{end}", NULL
	};
	SCOPED(buffer) listing = { 0 };
	struct error err;

	if (!kubectl_run(state, arguments, NULL, &listing, &err)) {
		add_finding(state, "driver-nodes", FINDING_UNCHECKED, NULL, "that takes the right to list csinodes",
			    "on which nodes the driver runs: %s", err.message);
		return;
	}
	state->driver_nodes = json_object();
	for (char *rest = listing.data, *line; rest && (line = text_next_line(&rest));)
		if (strstr(line, " " K8S_DRIVER " "))
			json_object_setn_new(state->driver_nodes, line, strcspn(line, " "), json_true());
}

/* For a job whose image volume stays one. */
static void advise_policy(struct cluster_check *state)
{
	struct error err;
	AUTO_JSON json_t *pod = try_image_volume(state, K8S_LAZY_LABEL, &err);
	bool named = json_object_get(state->dataset, "pod_reference");

	if (!pod)
		add_finding(state, "policy", FINDING_UNCHECKED, NULL, NULL,
			    "whether a policy gives image volumes to the node driver: %s", err.message);
	else if (has_driver_volume(pod))
		add_finding(state, "policy", named ? FINDING_WARNING : FINDING_OK, NULL,
			    named ? "give the pods that label, or add the repository to the chart's policy.prefixes"
				  : "name the IMAGE, to see whether it needs the label",
			    "a policy gives %s to the node driver %sin pods with the label " K8S_LAZY_LABEL "=true",
			    named ? "this image" : "image volumes", named ? "only " : "");
	else
		add_finding(state, "policy", FINDING_WARNING, NULL, DRIVER_HINT "; `k8s check --csi` checks that way",
			    "no policy gives %s to the node driver", named ? "this image" : "image volumes");
}

static void check_admission(struct cluster_check *state)
{
	struct error refusal, ignored;
	AUTO_JSON json_t *pod = try_pod(state, "csi", k8s_driver_volume(TRIAL_REFERENCE), NULL, &refusal);
	AUTO_JSON json_t *plain = pod ? NULL : try_pod(state, NULL, NULL, NULL, &ignored);

	if (pod)
		add_finding(state, "policy", FINDING_OK, NULL, NULL, "the API server takes the node driver's volumes");
	else if (plain)
		add_finding(state, "policy", FINDING_PROBLEM, NULL,
			    "have the policy allow `csi` volumes of " K8S_DRIVER,
			    "the API server takes a pod only without the node driver's volume: %s", refusal.message);
	else
		add_finding(state, "policy", FINDING_UNCHECKED, NULL,
			    "name a namespace in which you may create pods, with --namespace",
			    "whether the API server takes the node driver's volumes: %s", refusal.message);
}

void check_driver(struct cluster_check *state)
{
	struct error ignored;
	AUTO_JSON json_t *pod = state->options->csi ? NULL : try_image_volume(state, NULL, &ignored);

	state->through_driver = state->options->csi || has_driver_volume(pod);
	look_for_driver(state);
	if (state->has_driver)
		list_driver_nodes(state);
	if (state->options->csi)
		check_admission(state);
	else if (state->through_driver)
		add_finding(state, "policy", FINDING_OK, NULL, NULL,
			    "a policy gives the image volume to the node driver");
	else if (state->has_driver)
		advise_policy(state);
	if (state->through_driver && json_is_false(json_object_get(state->dataset, "lazy")))
		add_finding(state, "image", FINDING_WARNING, NULL,
			    "build it with --format erofs, and copy both of its tags",
			    "the image has only tar layers, so the node driver pulls it whole before a pod starts");
}

void check_driver_nodes(struct cluster_check *state, const struct node_group *group)
{
	AUTO_JSON json_t *with = json_array();
	AUTO_JSON json_t *without = json_array();
	unsigned kernel = release_of(group->kernel);
	json_t *name;
	size_t i;

	if (!state->driver_nodes)
		return;
	json_array_foreach(group->names, i, name)
	{
		json_array_append(json_object_get(state->driver_nodes, json_string_value(name)) ? with : without, name);
	}
	if (json_array_size(with))
		add_finding(state, "driver-nodes", FINDING_OK, &(struct node_group){ .names = with }, NULL,
			    "the node driver has registered with the kubelet");
	if (json_array_size(without))
		add_finding(state, "driver-nodes", state->through_driver ? FINDING_PROBLEM : FINDING_WARNING,
			    &(struct node_group){ .names = without },
			    "check the chart's nodeSelector, tolerations and kubeletDir, and the driver's pods",
			    "the node driver has not registered, so a pod with its volume would never start");
	if (state->through_driver && json_array_size(with) && kernel && kernel < KERNEL_WITH_RESEND)
		add_finding(state, "driver-kernel", FINDING_WARNING, &(struct node_group){ .names = with },
			    "upgrade to Linux 6.9 or later",
			    "Linux %s cannot repeat the reads that are under way if the driver's mounter crashes",
			    group->kernel);
}
