/* Chooses where a mount's bytes come from, and who reads them. */
#include <errno.h>
#include <unistd.h>

#include "blob_file.h"
#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "fuse_server.h"
#include "kernel_mount.h"

#define METADATA_CACHE_SIZE (64 * MiB)
#define DATA_CACHE_SIZE (8 * MiB)
#define SERVER_POLL_SECONDS 0.05
#define TABLE_POLL_SECONDS 0.5

struct mount {
	struct image *image;
	const struct mount_options *options;
	struct mount_point point;
	struct disk_cache *cache; /* NULL when a layout is read in place */

	/* These have an element for each layer. A mount has either files or lazy layers. */
	int *files;
	struct lazy_layer **lazy;
	struct ranged **blobs;

	struct blob_caches caches; /* of the files */
	struct overlay *overlay;
	struct fuse_server *server;
};

static int *no_files(size_t count)
{
	int *files = memory_zeroed(count, sizeof(int));

	for (size_t i = 0; i < count; i++)
		files[i] = -1;
	return files;
}

static bool open_in_place(struct mount *self, const char *layout, struct error *err)
{
	self->files = no_files(self->image->layer_count);
	for (size_t i = 0; i < self->image->layer_count; i++) {
		self->files[i] = blob_file_find(layout, &self->image->layers[i], err);
		if (self->files[i] < 0)
			return false;
	}
	return true;
}

static bool open_lazily(struct mount *self, struct error *err)
{
	self->lazy = memory_zeroed(self->image->layer_count, sizeof(*self->lazy));
	for (size_t i = 0; i < self->image->layer_count; i++) {
		self->lazy[i] = cache_add_layer(self->cache, self->image->store, &self->image->layers[i], err);
		if (!self->lazy[i])
			return false;
	}
	return true;
}

static bool pull_or_open_lazily(struct mount *self, struct error *err)
{
	const struct image *image = self->image;
	uint64_t size = 0;

	if (cache_fits(self->cache, image->layers, image->layer_count)) {
		AUTO_FREE int *files = no_files(image->layer_count);

		if (cache_pull(self->cache, image->store, image->layers, image->layer_count, files, err)) {
			self->files = TAKE(files);
			return true;
		}
		if (err->errnum != ENOSPC)
			return false;
	}
	for (size_t i = 0; i < image->layer_count; i++)
		size += image->layers[i].blob.size;
	report_notice(self->options->report, "mounting lazily: the image's %s do not fit in the cache of %s at %s",
		      text_of_size(size).text, text_of_size(cache_size(self->cache)).text, cache_folder(self->cache));
	return open_lazily(self, err);
}

static bool open_layers(struct mount *self, struct error *err)
{
	const struct mount_options *options = self->options;
	const char *layout = store_reference(self->image->store)->layout;

	if (layout && !mount_point_leaves_visible(&self->point, layout, "layout", err))
		return false;
	if (layout && !options->cache_folder && !options->cache_size && !options->prefetch)
		return open_in_place(self, layout, err);
	self->cache = disk_cache_open(
		&(struct cache_options){ options->cache_folder, options->cache_size, options->report }, err);
	if (!self->cache || !mount_point_leaves_visible(&self->point, cache_folder(self->cache), "cache", err))
		return false;
	return options->lazy ? open_lazily(self, err) : pull_or_open_lazily(self, err);
}

/* Shows the progress of reading all the layers, or else those that have no check table. */
static void report_verifying(const struct mount *self, bool all)
{
	uint64_t size = 0;

	for (size_t i = 0; i < self->image->layer_count; i++)
		if (all || !self->image->layers[i].check.chunk)
			size += self->image->layers[i].blob.size;
	if (size)
		report_phase(self->options->report, "verifying", size);
}

static bool open_blob(void *context, size_t index, struct error *err)
{
	struct mount *self = context;
	const struct layer_info *layer = &self->image->layers[index];

	self->blobs[index] =
		self->lazy ? lazy_layer_ranged(self->lazy[index])
			   : blob_file_open(self->files[index], layer, self->caches, self->options->report, err);
	return self->blobs[index] || layer_blame(layer, err);
}

static bool start_fuse(struct mount *self, struct error *err)
{
	const struct image *image = self->image;

	if (!fuse_server_possible(err))
		return false;
	self->caches = (struct blob_caches){ block_cache_open(METADATA_CACHE_SIZE), block_cache_open(DATA_CACHE_SIZE) };
	self->blobs = memory_zeroed(image->layer_count, sizeof(*self->blobs));
	report_verifying(self, false);
	if (!pool_each(machine_cores(), image->layer_count, open_blob, self, err))
		return false;
	self->overlay = overlay_open(image, self->blobs);
	/* One layer shows whether ranges can be read at all, while an error still reaches the user. */
	if (!overlay_layer(self->overlay, image->layer_count - 1, err))
		return false;
	self->server = fuse_server_start(
		&(struct served_image){ image, self->overlay, self->lazy, self->options->report }, &self->point, err);
	if (self->server && self->lazy && self->options->prefetch)
		cache_prefetch(self->cache);
	return self->server != NULL;
}

static bool verify_file(void *context, size_t index, struct error *err)
{
	const struct mount *self = context;
	const struct layer_info *layer = &self->image->layers[index];

	return blob_file_verify(self->files[index], layer, self->options->report, err) || layer_blame(layer, err);
}

static bool start(struct mount *self, struct error *err)
{
	struct error refusal;

	if (!self->files || self->options->lazy)
		return start_fuse(self, err);
	/* The kernel verifies nothing. A pull has verified the cache's blobs, but nobody has a layout's. */
	if (!self->cache && !self->options->unchecked) {
		if (fuse_server_possible(&refusal))
			return start_fuse(self, err);
		report_notice(self->options->report, "verifying the whole image first: %s", refusal.message);
		report_verifying(self, true);
		if (!pool_each(machine_cores(), self->image->layer_count, verify_file, self, err))
			return false;
	}
	if (geteuid())
		error_set(&refusal, "the kernel's own filesystems need root");
	else if (kernel_mount(&(struct kernel_layers){ self->image, self->files, self->cache != NULL }, &self->point,
			      &refusal))
		return true;
	if (!cancel_check(err))
		return false;
	if (refusal.kind != ERROR_DAMAGED)
		report_notice(self->options->report, "using FUSE: %s", refusal.message);
	return start_fuse(self, err);
}

struct mount *mount_start(struct image *image, const struct mount_options *options, struct error *err)
{
	AUTO(mount) *self = NEW(struct mount);

	self->image = image;
	self->options = options;
	if (!image->layer_count || image->layer_count > OVERLAY_LAYER_LIMIT) {
		error_set(err, "a mount takes 1 to %d layers, and the image has %zu", OVERLAY_LAYER_LIMIT,
			  image->layer_count);
		return NULL;
	}
	if (options->unchecked && !store_reference(image->store)->layout) {
		error_of_kind(err, ERROR_USAGE, "--unchecked is for a layout, and this image is in a registry");
		error_hint(err, "leave it out: root mounts what it has pulled through the kernel");
		return NULL;
	}
	/* A pull can take hours, so what is sure to fail after it fails before. */
	if (geteuid() && !fuse_server_possible(err))
		return NULL;
	return mount_point_prepare(&self->point, options, err) && open_layers(self, err) && start(self, err)
		       ? TAKE(self)
		       : NULL;
}

struct mount_facts mount_facts(const struct mount *mount)
{
	return (struct mount_facts){ mount->point.path, mount->cache ? cache_folder(mount->cache) : NULL,
				     mount->server != NULL, mount->lazy != NULL };
}

bool mount_wait(struct mount *mount, struct error *err)
{
	while (mount->server ? fuse_server_running(mount->server) : mount_point_is_mounted(&mount->point))
		if (!cancel_sleep(mount->server ? SERVER_POLL_SECONDS : TABLE_POLL_SECONDS, err))
			break;
	if (!mount->server)
		return mount_point_detach(&mount->point, err);
	fuse_server_stop(TAKE(mount->server));
	return true;
}

void mount_close(struct mount *mount)
{
	if (mount->server)
		fuse_server_stop(mount->server);
	if (mount->overlay)
		overlay_close(mount->overlay);
	for (size_t i = 0; mount->files && i < mount->image->layer_count; i++) {
		if (mount->blobs && mount->blobs[i])
			ranged_close(mount->blobs[i]);
		file_release(&mount->files[i]);
	}
	if (mount->caches.metadata) {
		block_cache_close(mount->caches.metadata);
		block_cache_close(mount->caches.data);
	}
	if (mount->cache)
		disk_cache_close(mount->cache);
	mount_point_release(&mount->point);
	free(mount->blobs);
	free(mount->lazy);
	free(mount->files);
	free(mount);
}
