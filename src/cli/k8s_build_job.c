#include "databake/k8s/build_job.h"

#include <string.h>

#include "building.h"
#include "databake/markup/markup_writer.h"
#include "k8s_dataset.h"

struct input_flags {
	char *databake_image;
	char *recipe;
	bool locked;
};

static const struct option input_table[] = {
	{ "recipe", 'f', OPTION_TEXT, offsetof(struct input_flags, recipe), "RECIPE",
	  "Take sources and options from this file (default: databake.yaml)" },
	{ "locked", 0, OPTION_SWITCH, offsetof(struct input_flags, locked), NULL,
	  "The shards fail if a source has moved since the lock file was written" },
	K8S_DATABAKE_IMAGE_OPTION(struct input_flags, databake_image),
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

static bool run_with(struct invocation *invocation, const struct input_flags *flags, struct error *err)
{
	const struct k8s_job_options *job = invocation->options;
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
		.access = { job->registry_secret, common->ca_file, common->plain_http, common->skip_tls_verify },
	};
	AUTO_JSON json_t *result = k8s_build_jobs(job, &build, invocation->report, err);

	if (result)
		print_jobs(invocation, result);
	return result != NULL;
}

static bool run(struct invocation *invocation, struct error *err)
{
	struct input_flags flags = { 0 };
	bool ok = building_apply_flags(invocation, input_table, &flags, err) && run_with(invocation, &flags, err);

	options_release(input_table, &flags);
	return ok;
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
	.groups = { { "Jobs", k8s_job_option_table },
		    { "Inputs", input_table },
		    { "Image", build_option_table },
		    { "Each source", source_option_table } },
	.options_size = sizeof(struct k8s_job_options),
	.run = run,
};
