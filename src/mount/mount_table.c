/* Looks a directory up in the kernel's table of mounts. */
#include <errno.h>
#include <libmount.h>

#include "databake/base/text.h"
#include "mount_point.h"

static struct mount_row row_of(struct libmnt_fs *mount)
{
	bool own_dir = mnt_fs_streq_srcpath(mount, SOURCE_NAME_OWN_DIR);
	const char *type = mnt_fs_get_fstype(mount);
	char *owner = NULL;

	mnt_fs_get_option(mount, "user_id", &owner, &(size_t){ 0 });
	return (struct mount_row){ .present = true,
				   .ours = own_dir || mnt_fs_streq_srcpath(mount, SOURCE_NAME),
				   .fuse = type && text_after(type, "fuse"),
				   .own_dir = own_dir,
				   .device = mnt_fs_get_devno(mount),
				   .owner = owner ? strtoul(owner, NULL, 10) : 0 };
}

bool mount_table_find(const char *table, const char *path, struct mount_row *row, struct error *err)
{
	struct libmnt_table *mounts = memory_checked(mnt_new_table());
	int status = mnt_table_parse_file(mounts, table);
	/* A later row lies on top of an earlier one. */
	struct libmnt_fs *top = status ? NULL : mnt_table_find_target(mounts, path, MNT_ITER_BACKWARD);

	*row = top ? row_of(top) : (struct mount_row){ 0 };
	mnt_unref_table(mounts);
	errno = -status;
	return !status || error_errno(err, "read %s", table) || error_hint(err, "mounts need /proc");
}
