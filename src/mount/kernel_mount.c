/*
 * The layers are mounted and stacked by a thread with a mount namespace of its own, and only the result is moved to the
 * directory. So no other mount is ever seen, and a failure or a kill leaves nothing.
 */
#include "kernel_mount.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "databake/layer/checked_blob.h"

#define MOUNT_FLAGS (MS_RDONLY | MS_NOSUID | MS_NODEV)
#define LOOP_TRIES 100
#define STACK_DIR "stack"

struct staging {
	const struct kernel_layers *layers;
	const struct mount_point *point;
	bool loops;
	int tree; /* the result, or -1 */
	struct error *err;
};

static bool configure_loop(int loop, int fd)
{
	struct loop_config config = { .fd = fd, .info.lo_flags = LO_FLAGS_READ_ONLY | LO_FLAGS_AUTOCLEAR };

	if (ioctl(loop, LOOP_CONFIGURE, &config) == 0)
		return true;
	/* Before Linux 5.8 it takes two steps. */
	if ((errno != EINVAL && errno != ENOTTY) || ioctl(loop, LOOP_SET_FD, fd) != 0)
		return false;
	if (ioctl(loop, LOOP_SET_STATUS64, &config.info) == 0)
		return true;
	ioctl(loop, LOOP_CLR_FD, 0);
	return false;
}

/* The device lets go of the file when its last user closes it. */
static int open_loop(int fd, struct error *err)
{
	AUTO_FD int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);

	/* Another program may take the free device first. */
	for (int tries = 0; control >= 0 && tries < LOOP_TRIES; tries++) {
		int number = ioctl(control, LOOP_CTL_GET_FREE);
		AUTO_FREE char *path = string_format("/dev/loop%d", number);
		int loop = number < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);

		if (loop >= 0 && configure_loop(loop, fd))
			return loop;
		int cause = errno;

		file_release(&loop);
		errno = cause;
		if (cause != EBUSY && cause != ENXIO)
			break;
	}
	error_errno(err, "no loop device can be had");
	return -1;
}

static bool explain_refusal(const struct layer_info *layer, int fd, int cause, struct error *err)
{
	const char *name = layer_is_squashfs(layer) ? "SquashFS" : "EROFS";
	SCOPED(buffer) needs = { 0 };
	struct utsname system;

	if (cause == EPERM || cause == EACCES)
		return error_set(err, "this process may not mount %s", name);
	AUTO(checked_blob) *blob = checked_blob_of_file(layer, fd, NULL, err);
	bool readable = blob && checked_blob_ensure_table(blob, NULL, err);
	AUTO(filesystem) *filesystem = readable ? layer_filesystem(layer, checked_blob_ranged(blob), err) : NULL;

	if (!filesystem)
		return layer_wrap_error(layer, err);
	uname(&system);
	kernel_add_needs(&needs, layer_is_squashfs(layer), filesystem, sysconf(_SC_PAGESIZE));
	if (cause == ENODEV)
		return error_set(err, "Linux %s here has no %s: %s", system.release, name, needs.data);
	return error_set(err, "Linux %s here refused a layer (%s; `dmesg` has more): %s", system.release,
			 strerror(cause), needs.data);
}

/* The source is a symlink, so that the table of mounts shows its name, which marks the mount as ours. */
static bool mount_layer(const struct staging *staging, size_t index, const char *dir, struct error *err)
{
	const struct layer_info *layer = &staging->layers->image->layers[index];
	AUTO_FREE char *source = mount_point_full_source(staging->point, false);
	bool squashfs = layer_is_squashfs(layer), looped = squashfs || staging->loops;
	int fd = staging->layers->fds[index];
	AUTO_FD int loop = looped ? open_loop(fd, err) : -1;

	if (looped && loop < 0)
		return false;
	AUTO_FREE char *target = string_format("/proc/self/fd/%d", looped ? loop : fd);

	unlink(source);
	if (symlink(target, source) != 0 || mkdir(dir, 0700) != 0)
		return error_errno(err, "prepare a layer's mount");
	if (mount(source, dir, squashfs ? "squashfs" : "erofs", MOUNT_FLAGS, NULL) == 0)
		return true;
	/* Without a loop device it is only a first try. */
	return looped ? explain_refusal(layer, fd, errno, err) : error_errno(err, "mount a layer");
}

/* Directories are named by number, as the options must fit in a page. `top` gets the one that shows the image. */
static bool mount_layers(const struct staging *staging, struct buffer *top, struct error *err)
{
	const struct image *image = staging->layers->image;
	size_t count = 0;

	for (size_t i = image->layer_count; i-- > 0;) {
		if (layer_is_empty(&image->layers[i]) && (count || i))
			continue;
		AUTO_FREE char *dir = string_format("%zu", count);

		if (!cancel_check(err) || !mount_layer(staging, i, dir, err))
			return false;
		buffer_format(top, "%s%s", count++ ? ":" : "", dir);
	}
	if (count == 1)
		return true;
	/* xino gives the files of all layers one device, and numbers that do not collide. */
	AUTO_FREE char *options = string_format("xino=on,lowerdir=%s", top->data);
	AUTO_FREE char *source = mount_point_full_source(staging->point, false);

	buffer_truncate(top, 0);
	buffer_add_string(top, STACK_DIR);
	if (mkdir(STACK_DIR, 0700) == 0 && mount(source, STACK_DIR, "overlay", MOUNT_FLAGS, options) == 0)
		return true;
	return errno == ENODEV
		       ? error_set(err, "this kernel has no overlayfs, which stacks the layers (CONFIG_OVERLAY_FS)")
		       : error_errno(err, "stack %zu layers with overlayfs", count);
}

static void *stage(void *argument)
{
	struct staging *staging = argument;
	const char *path = staging->point->path;
	SCOPED(buffer) top = { 0 };

	if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
	    mount("staging", path, "tmpfs", 0, "mode=700") != 0 || chdir(path) != 0) {
		error_errno(staging->err, "this process may not mount filesystems");
		return NULL;
	}
	if (mount_layers(staging, &top, staging->err)) {
		staging->tree = open_tree(AT_FDCWD, buffer_text(&top), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
		if (staging->tree < 0)
			error_errno(staging->err, "take the new mount, which needs Linux 5.2");
	}
	/* The namespace outlives the thread by a moment, in which it would keep the loop devices. */
	umount2(".", MNT_DETACH);
	return NULL;
}

static int make_tree(struct staging staging)
{
	pthread_t thread;

	if (thread_start(&thread, stage, &staging, staging.err))
		pthread_join(thread, NULL);
	return staging.tree;
}

bool kernel_mount(const struct kernel_layers *layers, struct mount_point *point, struct error *err)
{
	if (layers->image->layer_count > OVERLAYFS_LAYER_LIMIT)
		return error_set(err, "the kernel stacks at most %d layers, and the image has %zu",
				 OVERLAYFS_LAYER_LIMIT, layers->image->layer_count);
	/* EROFS reads a file with no loop device from Linux 6.12 on, if the file's own filesystem allows it. */
	AUTO_FD int tree = layers->locked ? -1 : make_tree((struct staging){ layers, point, false, -1, err });

	if (tree < 0)
		tree = make_tree((struct staging){ layers, point, true, -1, err });
	if (tree < 0)
		return false;
	if (move_mount(tree, "", AT_FDCWD, point->path, MOVE_MOUNT_F_EMPTY_PATH) != 0)
		return error_errno(err, "mount at %s", point->path);
	return mount_point_claim(point, err);
}
