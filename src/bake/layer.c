#include "layer.h"

#include <stdio.h>

#include "databake/source/source.h"

struct layer_writer *layer_plan(struct layer *layer, const struct format *format)
{
	const struct entries *members = &layer->members;
	struct layer_writer *writer = format->is_default ? layer_writer_open(members->items, members->count,
									     layer->index.size ? &layer->index : NULL)
							 : layer_writer_open_tar(members->items, members->count);

	layer->info = *layer_writer_info(writer);
	snprintf(layer->info.blob.media_type, sizeof(layer->info.blob.media_type), "%s", format_main_type(format));
	if (format->packer)
		snprintf(layer->info.compression, sizeof(layer->info.compression), "%s",
			 compression_name(format->packing.kind));
	return writer;
}

bool layer_copy(const struct layer *layer, struct store *to, struct store *from, struct error *err)
{
	return store_copy_blob(to, from, &layer->info.blob, err) &&
	       (!layer->tar_layer.size || store_copy_blob(to, from, &layer->tar_layer, err));
}

void layer_free(struct layer *layer)
{
	for (size_t i = 0; i < layer->sources.count; i++)
		source_close(layer->sources.items[i]);
	free(layer->sources.items);
	free(layer->files);
	stored_layer_close(layer->stored);
	entries_release(&layer->members);
	buffer_release(&layer->index);
	scratch_file_close(layer->spool);
	free(layer);
}
