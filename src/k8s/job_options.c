/* The flags of `k8s build-job` that shape its Jobs, which are also keys of a Dataset. */
#include "databake/k8s/build_job.h"

#define JOB(field) offsetof(struct k8s_job_options, field)

const struct option k8s_job_option_table[] = {
	{ "shards", 0, OPTION_NUMBER, JOB(shards), "N", "How many pods share the build", .min = 1, .max = SHARD_LIMIT },
	{ "parallelism", 0, OPTION_NUMBER, JOB(parallelism), "N", "How many of them run at once (default: all)",
	  .min = 1, .max = SHARD_LIMIT },
	{ "wait", 0, OPTION_TEXT, JOB(wait), "TIME", "How long assemble waits for them (default: 24h)",
	  .check = assemble_check_wait, .flag_only = true },
	{ "name", 0, OPTION_TEXT, JOB(name), "NAME", "The Jobs are NAME-shards and NAME-assemble (default: a new one)",
	  .check = k8s_check_job_name, .flag_only = true },
	{ "namespace", 'n', OPTION_TEXT, JOB(namespace), "NAME", "The Jobs' namespace", .check = k8s_check_label,
	  .flag_only = true },
	{ "registry-secret", 0, OPTION_TEXT, JOB(registry_secret), "NAME",
	  "Docker-registry Secret to push and pull with", .check = k8s_check_name },
	{ "env-from-secret", 0, OPTION_LIST, JOB(env_secrets), "NAME",
	  "Give the pods this Secret's keys as variables; may be repeated", .check = k8s_check_name },
	{ "service-account", 0, OPTION_TEXT, JOB(service_account), "NAME", "Run the pods under this account",
	  .check = k8s_check_name },
	{ "run-as", 0, OPTION_NUMBER, JOB(run_as), "UID", "Run as this user and group, not as root", .min = 1,
	  .max = INT32_MAX },
	{ "node-selector", 0, OPTION_LIST, JOB(node_selector), "K=V", "Run only on nodes with this label",
	  .check = k8s_check_node_label },
	{ "cpu", 0, OPTION_TEXT, JOB(cpu), "N", "Cores that a shard asks for (default: 1)",
	  .check = k8s_check_quantity },
	{ "memory", 0, OPTION_TEXT, JOB(memory), "N", "Memory that a shard asks for (default: 1Gi)",
	  .check = k8s_check_memory },
	{ 0 },
};
