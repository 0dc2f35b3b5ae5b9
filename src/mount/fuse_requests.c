#include "fuse_requests.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "fuse_calls.h"

/* An image never changes, so the kernel may keep all that it learns. */
#define CACHE_SECONDS (10 * 365 * 86400.0)
#define BLOCK_SIZE 4096
#define SECTOR_SIZE 512
/* Python and C's stdio size their buffers by this. */
#define PREFERRED_READ_SIZE (128 * KiB)
#define CROWD 4
#define UNMOUNT_SECONDS 5.0
#define SECONDS_BETWEEN_WARNINGS 1.0

void fuse_context_init(struct fuse_context *context, const struct served_image *served)
{
	context->served = *served;
	pthread_mutex_init(&context->lock, NULL);
}

void fuse_context_release(struct fuse_context *context)
{
	pthread_mutex_destroy(&context->lock);
}

static struct fuse_context *context_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static struct served_image *served_by(fuse_req_t request)
{
	return &context_of(request)->served;
}

/* In an outage, every reader fails for the same reason. */
static void warn(struct fuse_context *context, const struct error *err)
{
	double now = clock_seconds();

	pthread_mutex_lock(&context->lock);
	bool quiet = now < context->quiet_until;
	unsigned unreported = context->unreported;

	context->unreported = quiet ? unreported + 1 : 0;
	if (!quiet)
		context->quiet_until = now + SECONDS_BETWEEN_WARNINGS;
	pthread_mutex_unlock(&context->lock);
	if (quiet)
		return;
	if (unreported)
		report_warning(context->served.report, "%u more request%s failed", unreported, text_plural(unreported));
	report_warning(context->served.report, "%s%s%s", err->message, *err->hint ? "; " : "", err->hint);
}

static void reply_failure(fuse_req_t request, const struct error *err)
{
	if (!cancel_requested()) {
		context_of(request)->failures++;
		warn(context_of(request), err);
	}
	fuse_reply_err(request, fuse_call_is_interrupted() ? EINTR : EIO);
}

static void on_init(void *data, struct fuse_conn_info *connection)
{
	struct fuse_context *context = data;

	context->skips_open = connection->capable & FUSE_CAP_NO_OPEN_SUPPORT;
	context->skips_opendir = connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
	connection->want |= connection->capable & (FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_PARALLEL_DIROPS);
	/* A dataset is listed in order to be read, so every listing brings its attributes and saves the lookups. */
	connection->want &= ~(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
	/* The kernel lets no signal, not even SIGKILL, end the wait for an asynchronous O_DIRECT read. */
	connection->want &= ~FUSE_CAP_ASYNC_DIO;
	connection->max_background = connection->congestion_threshold = CACHE_THREADS * 3 / 4;
	context->initialized = true;
}

/* A link count of 1 tells find(1) that a directory's subdirectories are not counted. */
static struct fuse_entry_param describe(fuse_req_t request, const struct overlay_entry *entry)
{
	static const mode_t modes[] = {
		[NODE_FILE] = S_IFREG | 0644, [NODE_DIR] = S_IFDIR | 0755, [NODE_SYMLINK] = S_IFLNK | 0777
	};
	const struct served_image *served = served_by(request);
	uint64_t size = entry->type == NODE_DIR ? BLOCK_SIZE : entry->size;

	return (struct fuse_entry_param){
		.ino = entry->number,
		.attr = { .st_ino = entry->number,
			  .st_mode = (entry->type < COUNT_OF(modes) ? modes[entry->type] : 0) |
				     (entry->executable ? 0111 : 0) | served->extra_mode,
			  .st_uid = served->owner,
			  .st_gid = served->group,
			  .st_nlink = 1,
			  .st_size = (off_t)size,
			  .st_atime = entry->mtime,
			  .st_mtime = entry->mtime,
			  .st_ctime = entry->mtime,
			  .st_blksize = size > PREFERRED_READ_SIZE ? PREFERRED_READ_SIZE : BLOCK_SIZE,
			  .st_blocks = (blkcnt_t)((size + SECTOR_SIZE - 1) / SECTOR_SIZE) },
		.attr_timeout = CACHE_SECONDS,
		.entry_timeout = CACHE_SECONDS,
	};
}

static void on_lookup(fuse_req_t request, fuse_ino_t dir, const char *name)
{
	struct overlay *overlay = served_by(request)->overlay;
	struct fuse_context *context = context_of(request);
	struct overlay_entry entry;
	struct error err;

	if (++context->lookups >= CROWD && context->served.lazy)
		lazy_image_note_crowded_lookup(context->served.lazy);
	if (strlen(name) > PATH_NAME_LIMIT) {
		fuse_reply_err(request, ENAMETOOLONG);
	} else if (!overlay_find(overlay, dir, name, &entry, &err)) {
		reply_failure(request, &err);
	} else {
		/* With the number 0, the kernel remembers that the name is absent. */
		struct fuse_entry_param reply = describe(request, &entry);

		if (fuse_reply_entry(request, &reply) != 0)
			overlay_forget(overlay, entry.number, 1);
	}
	context->lookups--;
}

static void on_forget(fuse_req_t request, fuse_ino_t number, uint64_t times)
{
	overlay_forget(served_by(request)->overlay, number, times);
	fuse_reply_none(request);
}

static void on_getattr(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	struct overlay_entry entry;
	struct error err;

	(void)file;
	if (!overlay_stat(served_by(request)->overlay, number, &entry, &err)) {
		reply_failure(request, &err);
		return;
	}
	struct fuse_entry_param reply = describe(request, &entry);

	fuse_reply_attr(request, &reply.attr, CACHE_SECONDS);
}

static void on_readlink(fuse_req_t request, fuse_ino_t number)
{
	struct node node;
	struct error err;
	struct filesystem *filesystem = overlay_locate(served_by(request)->overlay, number, &node, &err);

	node.path = "that was asked for";
	AUTO_FREE char *target = filesystem ? filesystem_target(filesystem, &node, &err) : NULL;

	if (target)
		fuse_reply_readlink(request, target);
	else
		reply_failure(request, &err);
}

/* ENOSYS makes the kernel stop asking, and keep its caches across opens. */
static void reply_open(fuse_req_t request, struct fuse_file_info *file, bool skips)
{
	file->keep_cache = 1;
	if (skips)
		fuse_reply_err(request, ENOSYS);
	else
		fuse_reply_open(request, file);
}

static void on_open(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	(void)number;
	reply_open(request, file, context_of(request)->skips_open);
}

static void on_opendir(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
	(void)number;
	file->cache_readdir = 1;
	reply_open(request, file, context_of(request)->skips_opendir);
}

struct file_read {
	struct read_reply reply;
	fuse_req_t request;
	fuse_ino_t number;
	struct fuse_call *call;
};

static void send_read(struct read_reply *reply, const struct iovec *pieces, size_t count)
{
	AUTO_FREE struct file_read *self = (struct file_read *)reply;

	fuse_reply_iov(self->request, pieces, (int)count);
	fuse_call_release(self->call);
}

static void fail_read(struct read_reply *reply, struct error *err)
{
	AUTO_FREE struct file_read *self = (struct file_read *)reply;

	error_wrap(err, "read inode %ju", (uintmax_t)self->number);
	reply_failure(self->request, err);
	fuse_call_release(self->call);
}

static void on_read(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, struct fuse_file_info *opened)
{
	const struct served_image *served = served_by(request);
	struct warmer *warmer = context_of(request)->warmer;
	struct node file;
	struct error err;

	(void)opened;
	if (!overlay_locate(served->overlay, number, &file, &err)) {
		reply_failure(request, &err);
		return;
	}
	if (warmer && !offset)
		warmer_note_miss(warmer, file.size, fuse_req_ctx(request)->pid);
	if (!size || (uint64_t)offset >= file.size) {
		fuse_reply_buf(request, NULL, 0);
		return;
	}
	struct file_read *read = NEW(struct file_read);

	*read = (struct file_read){ { send_read, fail_read }, request, number, fuse_call_hold() };
	overlay_read(served->overlay, &file, (struct byte_range){ offset, MIN(size, file.size - offset) },
		     &read->reply);
}

/* The part of a listing that fits in one reply. */
struct listing_page {
	fuse_req_t request;
	bool plus; /* with attributes; the kernel then holds each entry */
	char *data;
	size_t size, capacity;
};

static bool page_add(struct listing_page *page, const char *name, const struct fuse_entry_param *entry, uint64_t next)
{
	char *end = page->data + page->size;
	size_t left = page->capacity - page->size;
	size_t size = page->plus ? fuse_add_direntry_plus(page->request, end, left, name, entry, (off_t)next)
				 : fuse_add_direntry(page->request, end, left, name, &entry->attr, (off_t)next);

	if (size > left)
		return false;
	page->size += size;
	return true;
}

static bool visit_entry(void *context, const char *name, const struct overlay_entry *entry, uint64_t next)
{
	struct listing_page *page = context;
	struct fuse_entry_param described = describe(page->request, entry);
	bool fits = page_add(page, name, &described, next);

	if (!fits || !page->plus)
		overlay_forget(served_by(page->request)->overlay, entry->number, 1);
	return fits;
}

static void list(fuse_req_t request, fuse_ino_t dir, size_t capacity, off_t position, bool plus)
{
	static const char *const dots[] = { ".", ".." };
	struct overlay *overlay = served_by(request)->overlay;
	AUTO_FREE char *data = memory_resize(NULL, capacity, 1);
	struct listing_page page = { request, plus, data, 0, capacity };
	struct error err;

	for (size_t i = position; i < COUNT_OF(dots); i++) {
		struct fuse_entry_param dot = { .attr = { .st_ino = i ? overlay_parent(overlay, dir) : dir,
							  .st_mode = S_IFDIR } };

		page_add(&page, dots[i], &dot, i + 1);
	}
	/* After a failure, the names before it go out, and the next request meets it again. */
	if (overlay_list(overlay, dir, position, visit_entry, &page, &err) || page.size)
		fuse_reply_buf(request, data, page.size);
	else
		reply_failure(request, &err);
}

static void on_readdir(fuse_req_t request, fuse_ino_t dir, size_t capacity, off_t position, struct fuse_file_info *file)
{
	(void)file;
	list(request, dir, capacity, position, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t dir, size_t capacity, off_t position,
			   struct fuse_file_info *file)
{
	(void)file;
	list(request, dir, capacity, position, true);
}

static void on_statfs(fuse_req_t request, fuse_ino_t number)
{
	const struct image *image = served_by(request)->image;
	struct statvfs status = { .f_bsize = BLOCK_SIZE, .f_frsize = BLOCK_SIZE, .f_namemax = PATH_NAME_LIMIT };

	(void)number;
	for (const struct layer_info *layer = image->layers; layer < image->layers + image->layer_count; layer++) {
		status.f_blocks += ((layer->ours ? layer->bytes : layer->blob.size) + BLOCK_SIZE - 1) / BLOCK_SIZE;
		status.f_files += layer->files;
	}
	fuse_reply_statfs(request, &status);
}

static void reply_status(fuse_req_t request)
{
	const struct served_image *served = served_by(request);
	struct mount_status status = { served->image->root.descriptor.digest, { .state = PREFETCH_COMPLETE } };

	if (served->digest)
		digest_parse(&status.digest, served->digest);
	if (served->lazy)
		status.prefetch = lazy_image_prefetch_status(served->lazy);
	fuse_reply_ioctl(request, 0, &status, sizeof(status));
}

static void on_ioctl(fuse_req_t request, fuse_ino_t number, unsigned command, void *argument,
		     struct fuse_file_info *file, unsigned flags, const void *input, size_t input_size,
		     size_t output_size)
{
	(void)argument, (void)file, (void)flags, (void)input, (void)input_size, (void)output_size;
	if (command == IOCTL_STATUS && number == OVERLAY_ROOT) {
		reply_status(request);
		return;
	}
	if (command != IOCTL_WILL_UNMOUNT || fuse_req_ctx(request)->uid != getuid()) {
		fuse_reply_err(request, ENOTTY);
		return;
	}
	struct fuse_context *context = context_of(request);
	struct server_identity identity =
		context->served.owns_process ? server_identity_of_self() : (struct server_identity){ 0 };

	context->unmounting_until = clock_seconds() + UNMOUNT_SECONDS;
	if (context->warmer)
		warmer_pause(context->warmer);

	fuse_reply_ioctl(request, 0, &identity, sizeof(identity));
}

const struct fuse_lowlevel_ops fuse_requests = {
	.init = on_init,
	.lookup = on_lookup,
	.forget = on_forget,
	.getattr = on_getattr,
	.readlink = on_readlink,
	.open = on_open,
	.read = on_read,
	.opendir = on_opendir,
	.readdir = on_readdir,
	.readdirplus = on_readdirplus,
	.statfs = on_statfs,
	.ioctl = on_ioctl,
};
