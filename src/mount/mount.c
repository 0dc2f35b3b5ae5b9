/* Chooses where a mount's bytes come from, and who reads them. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "databake/layer/checked_blob.h"
#include "fuse_server.h"
#include "kernel_mount.h"

#define SERVER_POLL_SECONDS 0.05
#define TABLE_POLL_SECONDS 0.5

struct mount {
	struct image *image;
	struct mount_cache *cache;
	struct mount_options options;
	struct cancel_scope scope;
	struct mount_point point;

	/* A mount has either a lazy image or files. The arrays have an element for each layer. */
	struct lazy_image *lazy;
	int *files;
	struct checked_blob **file_blobs;
	struct ranged **blobs;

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

/* Gives a descriptor, or -1. */
static int open_layout_blob(const char *layout, const struct layer_info *layer, struct error *err)
{
	AUTO_FREE char *path = layer->is_file
				       ? string_copy(layout)
				       : string_format("%s/blobs/sha256/%s", layout,
						       digest_format(&layer->blob.digest).text + DIGEST_HEX_OFFSET);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		error_errno(err, "open %s", path);
	else if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != layer->blob.size)
		error_of_kind(err, ERROR_DAMAGED, "%s is not a file of %" PRIu64 " bytes, as its manifest says", path,
			      layer->blob.size);
	else if (fcntl(fd, F_SETFL, 0) == 0 || error_errno(err, "open %s", path))
		return fd;
	file_release(&fd);
	return -1;
}

static bool open_in_place(struct mount *self, const char *layout, struct error *err)
{
	self->files = no_files(self->image->layer_count);
	for (size_t i = 0; i < self->image->layer_count; i++) {
		self->files[i] = open_layout_blob(layout, &self->image->layers[i], err);
		if (self->files[i] < 0)
			return false;
	}
	return true;
}

static struct cached_image layers_of(const struct mount *self)
{
	const struct image *image = self->image;

	return (struct cached_image){ .store = image->store,
				      .layers = image->layers,
				      .layer_count = image->layer_count,
				      .report = self->options.report,
				      .domain = self->options.domain,
				      .prefetch = self->options.prefetch };
}

static bool open_lazily(struct mount *self, struct error *err)
{
	struct cached_image image = layers_of(self);

	self->lazy = lazy_image_open(self->cache, &image, err);
	return self->lazy != NULL;
}

static bool pull_or_open_lazily(struct mount *self, struct error *err)
{
	const struct cached_image image = layers_of(self);
	uint64_t size = 0;

	if (cache_fits(self->cache, &image)) {
		AUTO_FREE int *files = no_files(image.layer_count);

		if (cache_pull(self->cache, &image, files, err)) {
			self->files = TAKE(files);
			return true;
		}
		if (err->errnum != ENOSPC)
			return false;
	}
	for (size_t i = 0; i < image.layer_count; i++)
		size += image.layers[i].blob.size;
	report_notice(self->options.report, "mounting lazily: the image's %s do not fit in the cache of %s at %s",
		      text_of_size(size).text, text_of_size(cache_size(self->cache)).text, cache_dir(self->cache));
	return open_lazily(self, err);
}

static bool open_layers(struct mount *self, struct error *err)
{
	const char *layout = store_reference(self->image->store)->layout, *dir = cache_dir(self->cache);

	if (layout && !mount_point_leaves_visible(&self->point, layout, "layout", err))
		return false;
	if (!dir)
		return layout ? open_in_place(self, layout, err)
			      : error_set(err, "an image in a registry needs a cache on disk");
	if (!cache_prepare_disk(self->cache, err) || !mount_point_leaves_visible(&self->point, dir, "cache", err))
		return false;
	return self->options.lazy ? open_lazily(self, err) : pull_or_open_lazily(self, err);
}

/* Shows the progress of reading all the layers, or else those that have no check table. */
static void report_verifying(const struct mount *self, bool all)
{
	uint64_t size = 0;

	for (size_t i = 0; i < self->image->layer_count; i++)
		if (all || !self->image->layers[i].check.chunk)
			size += self->image->layers[i].blob.size;
	if (size)
		report_phase(self->options.report, "verifying", size);
}

static bool open_blob(void *context, size_t index, struct error *err)
{
	struct mount *self = context;
	const struct layer_info *layer = &self->image->layers[index];
	struct checked_blob *blob = self->file_blobs[index] =
		checked_blob_of_file(layer, self->files[index], cache_resources(self->cache)->memory, err);

	return (blob && checked_blob_ensure_table(blob, self->options.report, err)) || layer_wrap_error(layer, err);
}

static bool open_blobs(struct mount *self, struct error *err)
{
	size_t count = self->image->layer_count;

	if (!self->lazy) {
		self->file_blobs = memory_zeroed(count, sizeof(*self->file_blobs));
		report_verifying(self, false);
		if (!pool_each(machine_cores(), count, open_blob, self, err))
			return false;
	}
	self->blobs = memory_zeroed(count, sizeof(*self->blobs));
	for (size_t i = 0; i < count; i++)
		self->blobs[i] =
			self->lazy ? lazy_image_layer(self->lazy, i) : checked_blob_ranged(self->file_blobs[i]);
	return true;
}

static void open_overlay(struct mount *self, struct ranged *const *blobs)
{
	struct cache_resources *resources = cache_resources(self->cache);

	self->overlay = overlay_open(&(struct overlay_options){ .image = self->image,
								.blobs = blobs,
								.file_reads = self->lazy ? &lazy_file_reads : NULL,
								.memory = resources->memory,
								.dir_bytes = &resources->dir_bytes,
								.domain = self->options.domain });
}

/* One layer shows whether ranges can be read at all, while an error still reaches the user. */
static bool open_top_layer(struct mount *self, struct error *err)
{
	if (!open_blobs(self, err))
		return false;
	open_overlay(self, self->blobs);
	return overlay_layer(self->overlay, self->image->layer_count - 1, err) != NULL;
}

static bool serve(struct mount *self, struct error *err)
{
	const struct mount_options *options = &self->options;
	const struct mount_connection *connection = options->connection;
	struct served_image served = { .image = self->image,
				       .digest = options->digest,
				       .owner = options->owner,
				       .group = options->group,
				       .extra_mode = options->extra_mode,
				       .overlay = self->overlay,
				       .threads = &cache_resources(self->cache)->threads,
				       .lazy = self->lazy,
				       .owns_process = self->options.owns_process,
				       .report = self->options.report };

	self->server = connection ? fuse_server_resume(&served, connection, err)
				  : fuse_server_start(&served, &self->point, err);
	if (self->server && self->lazy && self->options.prefetch == PREFETCH_ALL)
		lazy_image_prefetch(self->lazy);
	return self->server != NULL;
}

static bool start_fuse(struct mount *self, struct error *err)
{
	return fuse_server_possible(err) && open_top_layer(self, err) && serve(self, err);
}

static bool resume(struct mount *self, struct error *err)
{
	const struct mount_connection *connection = self->options.connection;

	if (!connection->verified && !(open_lazily(self, err) && open_blobs(self, err)))
		return false;
	open_overlay(self, connection->verified ? &connection->verified : self->blobs);
	return overlay_keep_journal(self->overlay, connection->journal, err) && serve(self, err);
}

/* Without its table, the whole file is compared with the digest. */
static bool verify_file(void *context, size_t index, struct error *err)
{
	const struct mount *self = context;
	const struct layer_info *layer = &self->image->layers[index];
	AUTO(checked_blob) *blob = checked_blob_of_file(
		&(struct layer_info){ .blob = layer->blob, .is_file = layer->is_file }, self->files[index], NULL, err);

	return (blob && checked_blob_ensure_table(blob, self->options.report, err)) || layer_wrap_error(layer, err);
}

static bool start(struct mount *self, struct error *err)
{
	bool cached = cache_dir(self->cache) != NULL;
	struct error refusal;

	if (!self->files || self->options.lazy)
		return start_fuse(self, err);
	/* The kernel verifies nothing. A pull has verified the cache's blobs, but nobody has a layout's. */
	if (!cached && !self->options.unchecked) {
		if (fuse_server_possible(&refusal))
			return start_fuse(self, err);
		report_notice(self->options.report, "verifying the whole image first: %s", refusal.message);
		report_verifying(self, true);
		if (!pool_each(machine_cores(), self->image->layer_count, verify_file, self, err))
			return false;
	}
	if (geteuid())
		error_set(&refusal, "the kernel's own filesystems need root");
	else if (kernel_mount(&(struct kernel_layers){ self->image, self->files, cached }, &self->point, &refusal))
		return true;
	if (!cancel_check(err))
		return false;
	if (refusal.kind != ERROR_DAMAGED)
		report_notice(self->options.report, "using FUSE: %s", refusal.message);
	return start_fuse(self, err);
}

static bool mount_at_dir(struct mount *self, struct error *err)
{
	if (self->options.unchecked && !store_reference(self->image->store)->layout) {
		error_of_kind(err, ERROR_USAGE, "--unchecked is for a layout, and this image is in a registry");
		return error_hint(err, "leave it out: root mounts what it has pulled through the kernel");
	}
	/* A pull can take hours, so what is sure to fail after it fails before. */
	return (!geteuid() || fuse_server_possible(err)) && mount_point_prepare(&self->point, &self->options, err) &&
	       open_layers(self, err) && start(self, err);
}

static bool try_lazily(struct mount *self, struct error *err)
{
	return open_lazily(self, err) && open_top_layer(self, err);
}

static struct mount *mount_new(struct mount_cache *cache, struct image *image, const struct mount_options *options,
			       bool (*begin)(struct mount *self, struct error *err), struct error *err)
{
	AUTO(mount) *self = NEW(struct mount);

	self->image = image;
	self->cache = cache;
	self->options = *options;
	self->scope.parent = cancel_current();
	if (!image->layer_count || image->layer_count > OVERLAY_LAYER_LIMIT) {
		error_set(err, "a mount takes 1 to %d layers, and the image has %zu", OVERLAY_LAYER_LIMIT,
			  image->layer_count);
		return NULL;
	}
	cancel_enter(&self->scope);
	bool begun = begin(self, err);

	cancel_enter(self->scope.parent);
	return begun ? TAKE(self) : NULL;
}

struct mount *mount_start(struct mount_cache *cache, struct image *image, const struct mount_options *options,
			  struct error *err)
{
	return mount_new(cache, image, options, options->connection ? resume : mount_at_dir, err);
}

bool mount_try(struct mount_cache *cache, struct image *image, const struct mount_options *options, struct error *err)
{
	AUTO(mount) *mount = mount_new(cache, image, options, try_lazily, err);

	return mount != NULL;
}

struct mount_facts mount_facts(const struct mount *mount)
{
	return (struct mount_facts){ mount->point.path, cache_dir(mount->cache), mount->server != NULL,
				     mount->lazy != NULL };
}

struct cache_counters mount_counters(const struct mount *mount)
{
	return mount->lazy ? lazy_image_counters(mount->lazy) : (struct cache_counters){ 0 };
}

uint64_t mount_cached_bytes(const struct mount *mount)
{
	return mount->lazy ? lazy_image_cached_bytes(mount->lazy) : 0;
}

uint64_t mount_failures(const struct mount *mount)
{
	return mount->server ? fuse_server_failures(mount->server) : 0;
}

bool mount_drain(struct mount *mount)
{
	return fuse_server_drain(mount->server);
}

bool mount_is_active(const struct mount *mount)
{
	return mount->server ? fuse_server_running(mount->server) : mount_point_is_mounted(&mount->point);
}

bool mount_wait(struct mount *mount, struct error *err)
{
	while (mount_is_active(mount) && cancel_sleep(mount->server ? SERVER_POLL_SECONDS : TABLE_POLL_SECONDS, err))
		continue;
	return mount->server || mount_point_detach(&mount->point, err);
}

void mount_close(struct mount *mount)
{
	cancel_scope(&mount->scope);
	if (mount->server)
		fuse_server_stop(mount->server);
	if (mount->overlay)
		overlay_close(mount->overlay);
	for (size_t i = 0; mount->files && i < mount->image->layer_count; i++) {
		if (mount->file_blobs && mount->file_blobs[i])
			checked_blob_close(mount->file_blobs[i]);
		file_release(&mount->files[i]);
	}
	if (mount->lazy)
		lazy_image_close(mount->lazy);
	mount_point_release(&mount->point);
	free(mount->blobs);
	free(mount->file_blobs);
	free(mount->files);
	free(mount);
}
