/* What a build holds from its start to its end. */
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/machine.h"
#include "databake/oci/login.h"
#include "reuse/checkpoint.h"
#include "shard/shard.h"

struct bake bake_of(const struct build_options *options, const struct build_environment *environment)
{
	return (struct bake){
		.options = options,
		.environment = environment,
		.report = environment->report,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
}

/* The one registry that the image is named for. That of a base or a cache may be anybody's. */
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
			return string_copy(LOGIN_HOST_UNCLEAR);
		if (!host)
			host = string_copy(reference.host);
	}
	return string_copy(host ? host : LOGIN_HOST_UNCLEAR);
}

bool bake_open(struct bake *bake, struct error *err)
{
	const struct build_environment *environment = bake->environment;
	const char *folder = bake->options->scratch;

	bake->context = (struct source_context){ bake->report,      scratch_open(folder, err),
						 environment->http, environment->ca_file,
						 bake->jobs,        bake->options->sources.count };
	bake->layer_scratch = scratch_open(folder, err);
	bake->pack_scratch = scratch_open(folder, err);
	bake->store_scratch = scratch_open(folder, err);
	bake->store_options = (struct store_options){ .report = bake->report,
						      .http = environment->http,
						      .scratch = bake->store_scratch,
						      .plain_http = environment->plain_http,
						      .login_host = choose_login_host(bake->options),
						      .chunk_size = bake->options->chunk_size };
	for (size_t i = 0; i < environment->own_paths.count; i++)
		strings_add(&bake->context.own_paths, environment->own_paths.items[i]);
	if (folder)
		strings_add(&bake->context.own_paths, folder);
	return bake->context.scratch && bake->layer_scratch && bake->pack_scratch && bake->store_scratch;
}

void bake_start_workers(struct bake *bake)
{
	bake->prefetch = prefetch_start();
	bake->crew = crew_start(bake->options->jobs ? MIN(bake->jobs, machine_cores()) : machine_cores());
	bake->compressor = compressor_open(bake->format.packing);
	bake->tar_compressor = compressor_open(bake->format.tar_compression);
	bake->estimate = compression_estimate_open();
}

void bake_report_baking(const struct bake *bake, uint64_t bytes)
{
	bool is_dry = bake->options->dry_run;

	report_phase(bake->report, is_dry ? "planning" : "baking", is_dry || bake->streams.count ? 0 : bytes);
}

void bake_release(struct bake *bake)
{
	struct scratch *scratches[] = { bake->context.scratch, bake->layer_scratch, bake->pack_scratch,
					bake->store_scratch };

	/* First: its threads keep folders of the sources open. */
	if (bake->prefetch)
		prefetch_stop(bake->prefetch);
	inputs_release(bake);
	shard_close(bake->shard);
	stack_release(&bake->image);
	file_output_close(bake->file);
	crew_stop(bake->crew);
	compressor_close(bake->compressor);
	compressor_close(bake->tar_compressor);
	compression_estimate_close(bake->estimate);
	history_close(bake->history);
	checkpoint_close(bake->checkpoint);
	targets_close(bake);
	free((char *)bake->store_options.login_host);
	for (size_t i = 0; i < COUNT_OF(scratches); i++)
		if (scratches[i])
			scratch_close(scratches[i]);
	strings_release(&bake->context.own_paths);
}
