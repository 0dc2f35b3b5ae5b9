#include "resources.h"

#include "databake/io/machine.h"

bool resources_start(struct resources *resources, const struct settings *settings, struct scratch *store_scratch,
		     struct error *err)
{
	*resources = (struct resources){
		.format = &settings->format,
		.report = settings->report,
		.layer_scratch = settings_open_scratch(settings, err),
		.pack_scratch = settings_open_scratch(settings, err),
		.store_scratch = store_scratch,
		.prefetch = prefetch_start(settings->prefetch_bytes),
		.workers = worker_pool_start(settings->options->jobs ? MIN(settings->jobs, machine_cores())
								     : machine_cores()),
		.pairing = hash_pairing_open(machine_cores()),
		.compressor = compressor_open(settings->format.packing),
		.tar_compressor = compressor_open(settings->format.tar_compression),
		.estimate = compression_estimate_open(),
	};
	return resources->layer_scratch && resources->pack_scratch;
}

void resources_stop_prefetch(struct resources *resources)
{
	if (resources->prefetch)
		prefetch_stop(TAKE(resources->prefetch));
}

void resources_release(struct resources *resources)
{
	worker_pool_stop(resources->workers);
	hash_pairing_close(resources->pairing);
	compressor_close(resources->compressor);
	compressor_close(resources->tar_compressor);
	compression_estimate_close(resources->estimate);
	if (resources->layer_scratch)
		scratch_close(resources->layer_scratch);
	if (resources->pack_scratch)
		scratch_close(resources->pack_scratch);
}
