#include "bake.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/oci/credentials.h"
#include "publish.h"

struct bake bake_of(const struct build_options *options, const struct build_environment *environment)
{
	return (struct bake){ .settings = { options, environment, environment->report } };
}

/*
 * The only registry that gets the credentials in the environment: the one that the image is named for. That of a base
 * image or of --cache-from may belong to anybody.
 */
static char *choose_login_host(const struct build_options *options)
{
	AUTO_FREE char *host = NULL;

	for (size_t i = 0; i < options->tags.count; i++) {
		const char *name = options->tags.items[i];
		SCOPED(reference) reference = { 0 };

		/* A name with no host stands for Docker Hub only in a push. */
		if (!reference_parse(&reference, name, &(struct error){ 0 }) || !reference.host ||
		    !(options->push || text_after(name, reference.host)))
			continue;
		if (host && strcmp(host, reference.host) != 0)
			return string_copy(CREDENTIALS_HOST_UNCLEAR);
		if (!host)
			host = string_copy(reference.host);
	}
	return string_copy(host ? host : CREDENTIALS_HOST_UNCLEAR);
}

bool bake_open(struct bake *bake, struct error *err)
{
	struct settings *settings = &bake->settings;
	const struct build_options *options = settings->options;
	const struct build_environment *environment = settings->environment;

	if (!settings_resolve(settings, err) || !targets_parse(&bake->targets, settings, err))
		return false;
	bake->context = (struct source_context){ .report = settings->report,
						 .scratch = settings_open_scratch(settings, err),
						 .environment = environment->variables,
						 .http = environment->http,
						 .ca_file = environment->ca_file,
						 .jobs = settings->jobs,
						 .max_requests = options->jobs,
						 .is_dry_run = options->dry_run,
						 .reads_archives = options->read_archives,
						 .source_count = options->sources.count };
	bake->store_options = (struct store_options){ .report = settings->report,
						      .environment = environment->variables,
						      .http = environment->http,
						      .scratch = settings_open_scratch(settings, err),
						      .plain_http = environment->plain_http,
						      .credentials_host = choose_login_host(options),
						      .chunk_size = options->chunk_size };
	for (size_t i = 0; i < environment->own_paths.count; i++)
		strings_add(&bake->context.own_paths, environment->own_paths.items[i]);
	if (options->scratch)
		strings_add(&bake->context.own_paths, options->scratch);
	return bake->context.scratch && bake->store_options.scratch;
}

void bake_report_baking(const struct bake *bake, uint64_t bytes)
{
	bool is_dry = bake->settings.options->dry_run;
	uint64_t streamed = streams_size(&bake->streams);

	report_phase(bake->settings.report, is_dry ? "planning" : "baking",
		     is_dry || streamed == SIZE_UNKNOWN ? 0 : bytes + streamed);
}

json_t *bake_publish(struct bake *bake, json_t *predicate, struct error *err)
{
	json_t *result = publish_image(&bake->image, &bake->settings, &bake->targets, &bake->reuse, predicate, err);

	bake->lost_blobs = !result && err->kind == ERROR_MISSING;
	json_decref(predicate);
	return result;
}

void bake_release(struct bake *bake)
{
	resources_stop_prefetch(&bake->resources);
	streams_release(&bake->streams);
	inputs_release(&bake->inputs);
	inherited_release(&bake->inherited);
	stack_release(&bake->image.stack);
	layer_jobs_close(bake->jobs);
	file_output_close(bake->file);
	reuse_release(&bake->reuse);
	targets_release(&bake->targets);
	resources_release(&bake->resources);
	free((char *)bake->store_options.credentials_host);
	if (bake->store_options.scratch)
		scratch_close(bake->store_options.scratch);
	if (bake->context.scratch)
		scratch_close(bake->context.scratch);
	strings_release(&bake->context.own_paths);
}
