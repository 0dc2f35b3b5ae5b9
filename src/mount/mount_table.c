/* Looks a directory up in the kernel's table of mounts. */
#include <errno.h>
#include <libmount.h>

#include "databake/base/text.h"
#include "mount_point.h"

static bool skip(const char **text, const char *prefix)
{
	const char *rest = text_after(*text, prefix);

	if (rest)
		*text = rest;
	return rest != NULL;
}

static void read_source(const char *source, struct mount_row *row)
{
	if (!source || !skip(&source, SOURCE_NAME))
		return;
	row->own_dir = skip(&source, SOURCE_OWN_DIR);
	row->writable = skip(&source, SOURCE_WRITABLE);
	row->has_digest = *source == '@' && digest_parse(&row->digest, source + 1);
	row->ours = row->has_digest || !*source;
}

static struct mount_row row_of(struct libmnt_fs *mount)
{
	const char *type = mnt_fs_get_fstype(mount);
	char *owner = NULL;

	mnt_fs_get_option(mount, "user_id", &owner, &(size_t){ 0 });
	struct mount_row row = { .present = true,
				 .fuse = type && text_after(type, "fuse"),
				 .device = mnt_fs_get_devno(mount),
				 .owner = owner ? strtoul(owner, NULL, 10) : 0 };

	read_source(mnt_fs_get_source(mount), &row);
	return row;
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

static int is_mount_of(struct libmnt_fs *mount, void *context)
{
	const struct mount_point *point = context;

	return mnt_fs_get_devno(mount) == point->device && mnt_fs_streq_target(mount, point->path);
}

bool mount_point_is_in_table(const struct mount_point *point)
{
	struct libmnt_table *mounts = memory_checked(mnt_new_table());
	struct libmnt_iter *position = memory_checked(mnt_new_iter(MNT_ITER_BACKWARD));
	struct libmnt_fs *mount;
	bool found = mnt_table_parse_file(mounts, MOUNT_TABLE) != 0 ||
		     mnt_table_find_next_fs(mounts, position, is_mount_of, (void *)point, &mount) == 0;

	mnt_free_iter(position);
	mnt_unref_table(mounts);
	return found;
}
