/* Frees the blobs of a layout that nothing needs. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/oci/deletion.h"
#include "layout.h"

/* A build on another machine may have written a blob that no manifest names yet. */
#define SHARE_GRACE_SECONDS 86400

static bool may_go(const struct sweep *sweep, const char *name, bool is_recent)
{
	AUTO_FREE char *digest = string_format("sha256:%s", name);

	if (json_object_get(sweep->needed, digest))
		return false;
	if (!digest_parse(&(struct digest){ 0 }, digest) && !text_after(name, DRAFT_PREFIX))
		return false;
	return json_object_get(sweep->unused, digest) || (sweep->takes_all && !is_recent);
}

bool layout_sweep(struct store *store, struct sweep *sweep, struct error *err)
{
	const char *blobs = ((struct layout *)store)->blobs;
	AUTO_FD int dir = open(blobs, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	SCOPED(strings) names = { 0 };
	AUTO_FREE char *parent = string_format("%s/blobs", store->reference.layout);
	struct stat status;

	/* Several layouts may keep their blobs in one directory, and what the others need is not known here. */
	if ((lstat(parent, &status) == 0 && S_ISLNK(status.st_mode)) ||
	    (lstat(blobs, &status) == 0 && S_ISLNK(status.st_mode))) {
		report_warning(store->options.report, "no blob is freed: %s lies behind a symlink, and may be shared",
			       blobs);
		return true;
	}
	if (dir < 0 || !dir_list(dir, ".", &names))
		return errno == ENOENT || error_errno(err, "list %s", blobs);
	bool is_on_share = file_is_on_share(dir);

	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];

		if (!cancel_check(err))
			return false;
		if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISDIR(status.st_mode) ||
		    !may_go(sweep, name, is_on_share && status.st_mtime > time(NULL) - SHARE_GRACE_SECONDS))
			continue;
		if (!sweep->is_dry_run && unlinkat(dir, name, 0) != 0 && errno != ENOENT)
			return error_errno(err, "remove %s/%s", blobs, name);
		sweep->bytes += (uint64_t)status.st_size;
	}
	return true;
}
