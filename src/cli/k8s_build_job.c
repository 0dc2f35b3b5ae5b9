#include "databake/k8s/build_job.h"

#include <string.h>

#include "building.h"
#include "databake/markup/markup_writer.h"
#include "k8s_dataset.h"

#define JOB(field) offsetof(struct job_flags, job.field)

struct job_flags {
	char *databake_image;
	struct k8s_job_options job;
	char *recipe;
	bool locked;
};

static const struct option job_table[] = {
	{ "shards", 0, OPTION_NUMBER, JOB(shards), "N", "How many pods share the build", .min = 1, .max = SHARD_LIMIT },
	{ "parallelism", 0, OPTION_NUMBER, JOB(parallelism), "N", "How many of them run at once (default: all)",
	  .min = 1, .max = SHARD_LIMIT },
	{ "wait", 0, OPTION_TEXT, JOB(wait), "TIME", "How long assemble waits for them (default: 24h)",
	  .check = building_check_wait },
	{ "recipe", 'f', OPTION_TEXT, offsetof(struct job_flags, recipe), "RECIPE",
	  "Take sources and options from this file (default: databake.yaml)" },
	{ "locked", 0, OPTION_SWITCH, offsetof(struct job_flags, locked), NULL,
	  "The shards fail if a source has moved since the lock file was written" },
	{ "name", 0, OPTION_TEXT, JOB(name), "NAME", "The Jobs are NAME-shards and NAME-assemble (default: a new one)",
	  .check = k8s_check_job_name },
	{ "namespace", 'n', OPTION_TEXT, JOB(namespace), "NAME", "The Jobs' namespace", .check = k8s_check_label },
	K8S_DATABAKE_IMAGE_OPTION(struct job_flags, databake_image),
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

static bool declines_push(const struct invocation *invocation)
{
	bool declined = false;

	for (size_t i = 0; i < invocation->flags.count; i++) {
		const struct flag *flag = &invocation->flags.items[i];

		if (strcmp(flag->option->name, "push") == 0)
			declined = flag->value && strcmp(flag->value, "false") == 0;
	}
	return declined;
}

static bool check_options(const struct invocation *invocation, const struct build_options *options, struct error *err)
{
	if (options->shard) {
		error_of_kind(err, ERROR_USAGE, "--shard: each pod has its own");
		return error_hint(err, "say how many there are with --shards N");
	}
	if (options->dry_run) {
		error_of_kind(err, ERROR_USAGE, "--dry-run: this command only prints");
		return error_hint(err, "leave it out, or give it to `databake build`");
	}
	if (!options->output && declines_push(invocation))
		return error_of_kind(err, ERROR_USAGE, "--push=false needs -o pvc://CLAIM/PATH for the image to go to");
	return build_options_check(options, err);
}

static void print_jobs(const struct invocation *invocation, json_t *result)
{
	const json_t *jobs = json_object_get(result, "jobs");
	SCOPED(buffer) text = { 0 };

	for (size_t i = 0; i < json_array_size(jobs); i++)
		markup_add_document(&text, json_array_get(jobs, i));
	json_object_del(result, "jobs");
	print_manifest(invocation, result, &text);
}

static bool run(struct invocation *invocation, struct error *err)
{
	const struct job_flags *flags = invocation->options;
	const struct common_options *common = &invocation->common;
	const char *recipe = building_find_recipe(invocation, flags->recipe);
	SCOPED(build_options) options = { .keep_secrets = true };
	SCOPED(strings) written = { 0 };
	AUTO(lock) *lock = NULL;

	if (!building_check_locked(flags->locked, recipe, err) ||
	    !building_collect_options(invocation, recipe, &options, &written, err) ||
	    !check_options(invocation, &options, err) ||
	    (flags->locked && !(lock = lock_open(recipe, &written, true, err))))
		return false;
	const struct k8s_build build = {
		.options = &options,
		.lock_path = lock ? lock_path(lock) : NULL,
		.source_date_epoch = getenv("SOURCE_DATE_EPOCH"),
		.databake_image = chosen_databake_image(invocation, flags->databake_image),
		.access = { flags->job.registry_secret, common->ca_file, common->plain_http, common->skip_tls_verify },
	};
	AUTO_JSON json_t *result = k8s_build_jobs(&flags->job, &build, invocation->report, err);

	if (result)
		print_jobs(invocation, result);
	return result != NULL;
}

const struct command command_k8s_build_job = {
	.name = "k8s build-job",
	.operands = "[SOURCE...]",
	.summary = "Print the Jobs that spread a build over a cluster",
	.details =
		"SOURCE is pvc://CLAIM/PATH, or any remote source of `databake build`, whose flags apply. --push is\n"
		"implied, and so is a new --build-id. ${NAME} in a SOURCE or a header is filled in by the pods, from\n"
		"--env-from-secret, so that no secret is printed.\n\n"
		"Example:\n"
		"  databake k8s build-job pvc://raw/laion -t ghcr.io/acme/laion:v1 --shards 8 \\\n"
		"    --registry-secret ghcr | kubectl apply -f -",
	.max_operands = SIZE_MAX,
	.groups = { { "Jobs", job_table }, { "Image", build_option_table }, { "Each source", source_option_table } },
	.options_size = sizeof(struct job_flags),
	.run = run,
};
