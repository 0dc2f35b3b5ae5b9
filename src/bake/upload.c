#include "upload.h"

#include "content.h"

/* Makes the layer's blob, as often as the store asks. */
struct maker {
	struct blob_maker blob;
	struct reader reader;
	struct content content;
	struct layer_writer *writer;
	struct reader *bytes;
	uint64_t offset;
};

static bool reach_end(struct maker *maker, struct error *err)
{
	const struct layer_info *info = layer_writer_info(maker->writer);
	struct layer *layer = maker->content.layer;

	if (maker->blob.has_digest && !digest_equal(&maker->blob.digest, &info->blob.digest)) {
		error_set(err, "a file from %s to %s changed between two reads", info->first, info->last);
		return error_hint(err, "let whatever writes it finish, and build again");
	}
	maker->blob.digest = layer->diff_id = info->blob.digest;
	maker->blob.has_digest = true;
	layer->info.blob.digest = info->blob.digest;
	layer->info.check = info->check;
	return true;
}

static struct maker *maker_of(struct reader *reader)
{
	return (struct maker *)((char *)reader - offsetof(struct maker, reader));
}

static ssize_t read_blob(struct reader *self, void *data, size_t size, struct error *err)
{
	struct maker *maker = maker_of(self);
	ssize_t got = reader_read(maker->bytes, data, size, err);

	if (got <= 0)
		return got;
	/* The headers and padding of tiny files shrink too, so it is the blob that is sampled. */
	compression_estimate_sample(maker->content.resources->estimate, &maker->content.sampler, data, (size_t)got);
	maker->offset += (uint64_t)got;
	return maker->offset < maker->blob.size || reach_end(maker, err) ? got : -1;
}

static void close_blob(struct reader *self)
{
	struct maker *maker = maker_of(self);

	reader_close(TAKE(maker->bytes));
	content_pause(&maker->content);
}

static struct reader *open_blob(struct blob_maker *self, struct error *err)
{
	struct maker *maker = (struct maker *)self;

	(void)err;
	maker->offset = 0;
	content_rewind(&maker->content);
	maker->bytes =
		layer_writer_read(maker->writer, content_open, &maker->content, maker->content.resources->pairing);
	return &maker->reader;
}

static bool hash_only(struct maker *maker, struct error *err)
{
	AUTO(reader) *blob = open_blob(&maker->blob, err);

	return reader_drain(blob, err);
}

static void maker_release(struct maker *maker)
{
	content_release(&maker->content);
}

bool upload_layer(struct layer *layer, struct layer_writer *writer, const struct resources *resources,
		  struct reuse *reuse, struct error *err)
{
	SCOPED(maker)
	maker = { { open_blob, layer->info.blob.size }, { read_blob, close_blob }, { resources, layer }, writer };
	bool hash_first = reuse_is_likely(reuse, layer) && !times_follow_versions(&layer->members);

	if (!times_prepare(&maker.content.times, resources, &layer->members, false, err) ||
	    (hash_first && !hash_only(&maker, err)))
		return false;
	if (hash_first && reuse_by_digest(reuse, layer))
		return true;
	return store_put_blob(layer->home, &maker.blob, err);
}
