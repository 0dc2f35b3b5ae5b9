/* The image is mounted in a temporary directory, and is detached from there once the overlay holds it. */
#include "databake/mount/writable_mount.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "mount_point.h"
#include "writable.h"

#define POLL_MILLISECONDS 50

struct writable_mount {
	struct mount_options options;
	struct mount_point point;
	struct writable_layer temporary, kept;
	char *lower_dir;
	struct mount *lower;
	pid_t fuse_overlayfs; /* 0 for the kernel's */
};

static struct writable_layer *layer_of(struct writable_mount *self)
{
	return self->kept.path ? &self->kept : &self->temporary;
}

static bool open_layers(struct writable_mount *self, struct image *image, const struct writable_place *place,
			struct error *err)
{
	if (!mount_point_leaves_visible(&self->point, place->scratch, "temporary directory", err))
		return false;
	if (place->kept && (!writable_layer_open(&self->kept, place->kept, &image->root.descriptor.digest, err) ||
			    !mount_point_leaves_visible(&self->point, self->kept.path, "writable layer", err)))
		return false;
	return writable_layer_make(&self->temporary, place->scratch, err);
}

static bool mount_lower(struct writable_mount *self, struct mount_cache *cache, struct image *image, struct error *err)
{
	const char *layout = store_reference(image->store)->layout, *disk = cache_dir(cache);
	struct mount_options options = self->options;

	if ((layout && !mount_point_leaves_visible(&self->point, layout, "layout", err)) ||
	    (disk &&
	     (!cache_prepare_disk(cache, err) || !mount_point_leaves_visible(&self->point, disk, "cache", err))))
		return false;
	options.dir = self->lower_dir = string_format("%s/lower", self->temporary.path);
	options.owner = geteuid();
	options.group = geteuid() ? getegid() : 0;
	self->lower = mount_start(cache, image, &options, err);
	return self->lower != NULL;
}

static bool mount_overlay(struct writable_mount *self, struct error *err)
{
	const struct writable_layer *layer = layer_of(self);
	AUTO_FREE char *source = mount_point_full_source(&self->point, true);
	const struct writable_options options = { .lower = mount_facts(self->lower).dir,
						  .layer = layer->path,
						  .dir = self->point.path,
						  .source = source,
						  .throwaway = layer->temporary };
	struct error refusal;

	if (writable_layer_needs_fuse(layer))
		error_set(&refusal, "fuse-overlayfs has written to this layer before");
	else if (writable_mount_kernel(&options, &refusal))
		return mount_point_claim(&self->point, err);
	report_detail(self->options.report, "using fuse-overlayfs: %s", refusal.message);
	self->fuse_overlayfs = writable_mount_fuse(&options, self->options.environment, err);
	if (!self->fuse_overlayfs)
		return error_wrap(err, "%s, and the other way failed too", refusal.message);
	return mount_point_claim(&self->point, err) && writable_layer_note_fuse(layer, err);
}

/* Whatever mount of ours is at the path. */
static bool detach(const struct writable_mount *self, const char *path, struct error *err)
{
	struct mount_row row;

	return mount_table_find(MOUNT_TABLE, path, &row, err) &&
	       (!row.ours || mount_row_unmount(&row, path, true, self->options.environment, err));
}

struct writable_mount *writable_mount_start(struct mount_cache *cache, struct image *image,
					    const struct mount_options *options, const struct writable_place *place,
					    struct error *err)
{
	AUTO(writable_mount) *self = NEW(struct writable_mount);

	self->options = *options;
	bool started = mount_point_prepare(&self->point, options, err) && open_layers(self, image, place, err) &&
		       mount_lower(self, cache, image, err) && mount_overlay(self, err) &&
		       detach(self, mount_facts(self->lower).dir, err);

	return started ? TAKE(self) : NULL;
}

struct mount_facts writable_mount_facts(const struct writable_mount *mount)
{
	struct mount_facts facts = mount_facts(mount->lower);

	facts.dir = mount->point.path;
	return facts;
}

static bool has_ended(pid_t process)
{
	siginfo_t end = { 0 };

	return waitid(P_PID, (id_t)process, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || end.si_pid;
}

bool writable_mount_wait(struct writable_mount *mount, struct error *err)
{
	AUTO_FD int table = open(MOUNT_TABLE, O_RDONLY | O_CLOEXEC);
	bool changed = true;

	/* The table tells when it changes, and parsing it can take long. */
	while (!cancel_requested() && (!changed || mount_point_is_in_table(&mount->point))) {
		if (mount->fuse_overlayfs && has_ended(mount->fuse_overlayfs))
			return !mount_point_is_in_table(&mount->point) || error_set(err, "fuse-overlayfs has ended");
		changed = poll(&(struct pollfd){ .fd = table, .events = POLLPRI }, 1, POLL_MILLISECONDS) == 1;
	}
	return true;
}

void writable_mount_close(struct writable_mount *mount)
{
	struct error ignored;

	cancel_begin_grace();
	if (mount->point.device && mount_point_is_mounted(&mount->point))
		detach(mount, mount->point.path, &ignored);
	if (mount->fuse_overlayfs)
		writable_end_fuse(mount->fuse_overlayfs);
	if (mount->lower) {
		detach(mount, mount_facts(mount->lower).dir, &ignored);
		mount_close(mount->lower);
	}
	cancel_end_grace();
	writable_layer_release(&mount->kept);
	writable_layer_release(&mount->temporary);
	mount_point_release(&mount->point);
	free(mount->lower_dir);
	free(mount);
}
