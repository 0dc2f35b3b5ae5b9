/* The driver's FUSE mounts. It makes them, and holds their connections, but never answers or makes a request. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fuse.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "driver.h"

#define ID_BYTES 8
/* Bit 39 of the flags of INIT, which is newer than the headers of Debian 12. */
#define FLAGS2_HAS_RESEND (1U << 7)

char *mounts_path(const struct driver *driver, const char *id)
{
	return string_format("%s/" MOUNTS_DIR "/%s", driver->process->dir, id);
}

bool path_is_mount_point(const char *path)
{
	AUTO_FREE char *copy = string_copy(path);
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
	struct statx own, parent;

	return statx(AT_FDCWD, path, flags, 0, &own) == 0 && statx(AT_FDCWD, dirname(copy), flags, 0, &parent) == 0 &&
	       (own.stx_dev_major != parent.stx_dev_major || own.stx_dev_minor != parent.stx_dev_minor);
}

bool path_unmount(const char *path, int flags, struct error *err)
{
	while (umount2(path, flags | MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
		continue;
	return rmdir(path) == 0 || errno == ENOENT || error_errno(err, "remove %s", path);
}

static bool is_alive(const struct message *mount)
{
	struct pollfd device = { .fd = mount->fds[FD_DEVICE] };

	return device.fd >= 0 && poll(&device, 1, 0) == 0;
}

struct message *mounts_find_living(struct driver *driver, const char *id)
{
	struct message *mount = mount_list_find(&driver->mounts, id);

	return mount && is_alive(mount) ? mount : NULL;
}

/* The kernel sends its first request only once, and each mounter needs it. */
static bool keep_init(const struct driver *driver, struct message *mount, struct error *err)
{
	union {
		struct {
			struct fuse_in_header header;
			struct fuse_init_in init;
		};
		char bytes[2 * FUSE_MIN_READ_BUFFER];
	} request = { .bytes = "" };
	ssize_t size = TEMP_FAILURE_RETRY(read(mount->fds[FD_DEVICE], &request, sizeof(request)));

	if (size < 0)
		return error_errno(err, "read the kernel's first FUSE request");
	AUTO_FREE char *hex = memory_zeroed(2 * (size_t)size + 1, 1);
	bool resend = request.init.flags2 & FLAGS2_HAS_RESEND && !driver->options->no_resend;

	text_to_hex(hex, &request, (size_t)size);
	json_object_update_new(mount->body, json_pack("{s:s, s:b}", "init", hex, "resend", resend));
	return true;
}

static bool mount_fuse(const struct driver *driver, struct message *made, const char *path, struct error *err)
{
	if ((made->fds[FD_DEVICE] = open("/dev/fuse", O_RDWR | O_CLOEXEC)) < 0)
		return error_errno(err, "open /dev/fuse") || error_hint(err, "run `modprobe fuse` on the node");
	AUTO_FREE char *options =
		string_format("fd=%d,rootmode=%o,user_id=0,group_id=0,default_permissions,allow_other",
			      made->fds[FD_DEVICE], S_IFDIR);

	if ((made->fds[FD_JOURNAL] = memfd_create("journal", MFD_CLOEXEC)) < 0 || mkdir(path, 0700) != 0 ||
	    mount("databake", path, "fuse.databake", MS_RDONLY | MS_NOSUID | MS_NODEV, options) != 0)
		return error_errno(err, "mount FUSE at %s", path);
	return keep_init(driver, made, err);
}

struct message *mounts_obtain(struct driver *driver, struct message *wanted, struct error *err)
{
	struct mount_list *mounts = &driver->mounts;
	char random[ID_BYTES], id[2 * ID_BYTES + 1];

	for (struct message *mount = mounts->items; mount != mounts->items + mounts->count; mount++)
		if (field_is(mount->body, "key", text_field(wanted->body, "key")) && is_alive(mount))
			return mount;
	if (getentropy(random, sizeof(random)) != 0) {
		error_errno(err, "name a mount");
		return NULL;
	}
	text_to_hex(id, random, sizeof(random));
	AUTO_FREE char *path = mounts_path(driver, id);

	json_object_update_new(wanted->body, json_pack("{s:s, s:s, s:{}}", "type", "mount", "id", id, "logins"));
	if (!mount_fuse(driver, wanted, path, err)) {
		path_unmount(path, MNT_FORCE, &(struct error){ 0 });
		return NULL;
	}
	LIST_PUSH(mounts, message_take(wanted));
	return &mounts->items[mounts->count - 1];
}

void mounts_adopt(struct driver *driver, struct message *offer)
{
	const char *id = text_field(offer->body, "id");
	AUTO_FREE char *path = mounts_path(driver, id);
	char bytes[ID_BYTES];

	if (!text_from_hex(bytes, sizeof(bytes), id) || mount_list_find(&driver->mounts, id) || !is_alive(offer) ||
	    !path_is_mount_point(path))
		return;
	peers_send_mount(driver, offer);
	LIST_PUSH(&driver->mounts, message_take(offer));
}

void mounts_set_logins(struct driver *driver, struct message *mount, const char *volume, json_t *logins)
{
	AUTO_JSON json_t *owned = logins;
	const json_t *known = json_object_get(json_object_get(mount->body, "logins"), volume);

	if (logins ? json_equal(known, logins) : !known)
		return;
	if (logins)
		json_object_set(json_object_get(mount->body, "logins"), volume, logins);
	else
		json_object_del(json_object_get(mount->body, "logins"), volume);
	peers_send_mount(driver, mount);
}

/* MNT_FORCE makes the kernel hang up, although other namespaces may have copies of the mount. */
static void remove_mount(const struct driver *driver, const char *id)
{
	AUTO_FREE char *path = mounts_path(driver, id);
	struct error err = { 0 };

	if (!path_unmount(path, MNT_FORCE, &err))
		event_error(driver->process->log, "unmount-failed", &err);
}

void mounts_end(struct driver *driver, struct message *mount)
{
	remove_mount(driver, text_field(mount->body, "id"));
	mount_list_remove(&driver->mounts, mount);
	peers_send_list(driver);
}

void mounts_end_unused(struct driver *driver)
{
	for (size_t i = driver->mounts.count; i-- > 0;) {
		struct message *mount = &driver->mounts.items[i];

		if (!is_alive(mount) || !volumes_use_mount(driver, text_field(mount->body, "id")))
			mounts_end(driver, mount);
	}
}

void mounts_clear_unknown(struct driver *driver)
{
	AUTO_FREE char *path = mounts_path(driver, "");
	SCOPED(strings) names = { 0 };

	dir_list(AT_FDCWD, path, &names);
	for (size_t i = 0; i < names.count; i++)
		if (!mount_list_find(&driver->mounts, names.items[i]))
			remove_mount(driver, names.items[i]);
}
