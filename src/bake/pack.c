#include "pack.h"

#include <string.h>

#include "content.h"
#include "databake/io/file.h"
#include "databake/layer/check.h"
#include "databake/layer/tar_compressor.h"

#define STEP (256 * KiB)

/* A finished blob in scratch. */
struct spooled {
	struct blob_maker maker;
	struct scratch_file *file;
};

struct packing {
	struct content content;
	struct spooled filesystem, tar;
};

static struct reader *open_spooled(struct blob_maker *self, struct error *err)
{
	(void)err;
	return reader_of_file(((struct spooled *)self)->file->fd, 0, self->size);
}

static void set_digest(struct spooled *spooled, struct descriptor *blob, const struct digest *digest)
{
	spooled->maker = (struct blob_maker){ open_spooled, spooled->file->size, true, *digest };
	blob->size = spooled->file->size;
	blob->digest = *digest;
}

/* The packer, if there is one, sees each file as the tar takes it in. */
static bool make_tar(struct packing *packing, struct layer_writer *writer, struct descriptor *blob, struct error *err)
{
	const struct resources *resources = packing->content.resources;
	AUTO(tar_compressor) *tar =
		tar_compressor_open(resources->tar_compressor, resources->workers, packing->tar.file);
	AUTO(reader) *plain = layer_writer_read(writer, content_open, &packing->content, NULL);
	AUTO_FREE char *bytes = memory_resize(NULL, STEP, 1);
	struct digest digest;
	ssize_t got;

	while ((got = reader_read(plain, bytes, STEP, err)) > 0)
		if (!tar_compressor_write(tar, bytes, (size_t)got, err))
			return false;
	if (got < 0 || !tar_compressor_finish(tar, &digest, err))
		return false;
	packing->content.layer->diff_id = layer_writer_info(writer)->blob.digest;
	set_digest(&packing->tar, blob, &digest);
	return true;
}

static bool add_check_table(struct spooled *spooled, struct layer_info *info, struct error *err)
{
	AUTO_FREE char *bytes = memory_resize(NULL, STEP, 1);
	uint64_t covered = spooled->file->size;
	SCOPED(check_writer) check;
	struct digest digest;

	check_writer_begin(&check, covered);
	while (check.offset < covered) {
		size_t step = MIN(covered - check.offset, STEP);

		if (!file_read_at(spooled->file->fd, bytes, step, check.offset, err))
			return false;
		check_writer_add(&check, bytes, step);
	}
	digest = check_writer_end(&check, &info->check);
	if (!scratch_file_append(spooled->file, check.table.data, check.table.size, err))
		return false;
	set_digest(spooled, &info->blob, &digest);
	return true;
}

static bool finish_filesystem(struct packing *packing, struct error *err)
{
	struct layer *layer = packing->content.layer;
	struct packer *packer = packing->content.packer;
	struct scratch_file *file = packing->filesystem.file;
	AUTO_FREE uint32_t *files = memory_zeroed(layer->members.count, sizeof(*files));
	SCOPED(buffer) index = { 0 };
	struct packed packed;

	for (size_t i = 0, next = 0; i < layer->members.count; i++)
		if (layer->members.items[i]->size)
			files[i] = (uint32_t)next++;
	if (!packer->finish(packer, layer->members.items, files, layer->members.count, &packed, err))
		return false;
	scratch_file_grew(file, packed.size);
	layer->info.metadata_offset = packed.metadata_offset;
	if (layer->index.size) {
		layer->info.index_offset = packed.size;
		memcpy(buffer_extend(&index, ROUND_UP(layer->index.size, LAYER_BLOCK)), layer->index.data,
		       layer->index.size);
	}
	return scratch_file_append(file, index.data, index.size, err) &&
	       add_check_table(&packing->filesystem, &layer->info, err);
}

static bool make_filesystem(struct packing *packing, struct layer_writer *writer, struct error *err)
{
	const struct resources *resources = packing->content.resources;
	struct layer *layer = packing->content.layer;
	AUTO(packer) *packer = resources->format->packer(
		&(struct pack_options){ packing->filesystem.file->fd, resources->compressor, resources->workers });

	packing->content.packer = packer;
	if (resources->format->has_tar_layer && !make_tar(packing, writer, &layer->tar_layer, err))
		return false;
	for (size_t i = 0; !resources->format->has_tar_layer && i < layer->members.count; i++)
		if (!content_pack(&packing->content, layer->members.items[i], err))
			return false;
	if (!finish_filesystem(packing, err))
		return false;
	if (!resources->format->has_tar_layer)
		layer->diff_id = layer->info.blob.digest;
	return true;
}

static bool make_blobs(struct packing *packing, struct layer_writer *writer, struct error *err)
{
	const struct resources *resources = packing->content.resources;
	struct layer *layer = packing->content.layer;
	const struct format *format = resources->format;
	struct spooled *main = format->packer ? &packing->filesystem : &packing->tar;

	/* The first file reserves the space for all of them, so that a job never waits while it holds some. */
	main->file = scratch_file_open(resources->pack_scratch,
				       layer->info.blob.size * (1 + format->has_tar_layer) +
					       (format->tar_type ? times_spool_size(&layer->members) : 0),
				       err);
	if (!main->file ||
	    (format->has_tar_layer && !(packing->tar.file = scratch_file_open(resources->pack_scratch, 0, err))))
		return false;
	if (format->tar_type && !times_prepare(&packing->content.times, resources, &layer->members, true, err))
		return false;
	content_rewind(&packing->content);
	if (format->packer ? make_filesystem(packing, writer, err) : make_tar(packing, writer, &layer->info.blob, err))
		return true;
	return scratch_blame(resources->pack_scratch, err);
}

static bool send_new(struct packing *packing, struct error *err)
{
	struct layer *layer = packing->content.layer;
	struct blob_maker *makers[] = { &packing->filesystem.maker, &packing->tar.maker };

	layer->reused = true;
	for (size_t i = 0; i < COUNT_OF(makers); i++) {
		struct descriptor blob = { .digest = makers[i]->digest, .size = makers[i]->size };
		bool present = !blob.size;

		if (!present && !store_has_blob(layer->home, &blob, &present, err))
			return false;
		layer->reused &= present;
		if (!present && !store_put_blob(layer->home, makers[i], err))
			return false;
	}
	return true;
}

bool pack_layer(struct layer *layer, struct layer_writer *writer, const struct resources *resources,
		struct reuse *reuse, struct error *err)
{
	struct packing packing = { { resources, layer,
				     .samples = resources->format->packing.kind == COMPRESSION_NONE } };
	bool ok = make_blobs(&packing, writer, err);

	content_release(&packing.content);
	ok = ok && (reuse_by_digest(reuse, layer) || send_new(&packing, err));
	scratch_file_close(packing.filesystem.file);
	scratch_file_close(packing.tar.file);
	return ok;
}
