/* One EROFS or SquashFS file, shown as a read-only store in which every name gives an image of that one layer. */
#include "file_store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/io/file.h"

#define SQUASHFS_START "hsqs"
#define EROFS_START "\xE2\xE1\xF5\xE0"
#define EROFS_START_OFFSET 1024
#define EMPTY_CONFIG "{}"

struct file_store {
	struct store store;
	int fd;
	struct descriptor config, layer;
};

static bool refuse_write(struct store *self, struct error *err)
{
	return error_of_kind(err, ERROR_USAGE, "%s is a filesystem file, which can only be read",
			     self->reference.layout);
}

static bool has_blob(struct store *self, const struct descriptor *blob, bool *present, struct error *err)
{
	const struct file_store *file = (struct file_store *)self;

	(void)err;
	*present =
		digest_equal(&blob->digest, &file->layer.digest) || digest_equal(&blob->digest, &file->config.digest);
	return true;
}

static bool put_blob(struct store *self, struct blob_maker *maker, const struct store *holder, struct error *err)
{
	(void)maker, (void)holder;
	return refuse_write(self, err);
}

static struct reader *read_blob(struct store *self, const struct descriptor *blob, uint64_t offset, uint64_t length,
				struct error *err)
{
	const struct file_store *file = (struct file_store *)self;

	(void)err;
	if (digest_equal(&blob->digest, &file->layer.digest))
		return reader_of_file(file->fd, offset, length);
	return reader_of_range(reader_of_memory(EMPTY_CONFIG, strlen(EMPTY_CONFIG)), offset, length);
}

static bool get_manifest(struct store *self, const char *name, struct document *manifest, struct error *err)
{
	const struct file_store *file = (struct file_store *)self;

	(void)name, (void)err;
	document_from_json(manifest, MEDIA_MANIFEST,
			   json_pack("{s:i, s:s, s:o, s:[o]}", "schemaVersion", 2, "mediaType", MEDIA_MANIFEST,
				     "config", descriptor_to_json(&file->config), "layers",
				     descriptor_to_json(&file->layer)));
	return true;
}

static bool put_manifest(struct store *self, const char *tag, const struct document *manifest, struct error *err)
{
	(void)tag, (void)manifest;
	return refuse_write(self, err);
}

static void remove_nothing(struct store *self, struct removal *removals, size_t count)
{
	(void)self, (void)removals, (void)count;
}

static bool no_referrers(struct store *self, const struct digest *subject, json_t *found, struct error *err)
{
	(void)self, (void)subject, (void)found, (void)err;
	return true;
}

static bool no_tags(struct store *self, struct strings *tags, struct error *err)
{
	(void)self, (void)tags, (void)err;
	return true;
}

static void release(struct store *self)
{
	close(((struct file_store *)self)->fd);
}

static const struct store_ops ops = {
	.check_write = refuse_write,
	.has_blob = has_blob,
	.lists_blob = has_blob,
	.put_blob = put_blob,
	.read_blob = read_blob,
	.get_manifest = get_manifest,
	.put_manifest = put_manifest,
	.remove = remove_nothing,
	.referrers = no_referrers,
	.list_tags = no_tags,
	.release = release,
};

static bool has_magic(int fd, off_t offset, const char *magic)
{
	char found[4];

	return pread(fd, found, sizeof(found), offset) == sizeof(found) && memcmp(found, magic, sizeof(found)) == 0;
}

/* NULL for anything else. */
static const char *media_type_of(int fd)
{
	if (has_magic(fd, 0, SQUASHFS_START))
		return MEDIA_SQUASHFS;
	return has_magic(fd, EROFS_START_OFFSET, EROFS_START) ? MEDIA_EROFS : NULL;
}

struct store *file_store_open(const struct reference *reference, const struct store_options *options, struct error *err)
{
	AUTO_FD int fd = open(reference->layout, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0) {
		error_errno(err, "open %s", reference->layout);
		return NULL;
	}
	const char *type = S_ISREG(status.st_mode) ? media_type_of(fd) : NULL;

	if (!type) {
		error_of_kind(err, ERROR_DAMAGED, "%s is neither a SquashFS nor an EROFS file", reference->layout);
		return NULL;
	}
	/* A true digest would cost a pass over the whole file. This one only tells it from other files. */
	const uint64_t identity[] = { status.st_dev, status.st_ino, (uint64_t)status.st_ctim.tv_sec,
				      (uint64_t)status.st_ctim.tv_nsec };
	struct file_store *file = NEW(struct file_store);

	store_init(&file->store, &ops, reference, options);
	file->config = descriptor_of(MEDIA_EMPTY, EMPTY_CONFIG, strlen(EMPTY_CONFIG));
	file->layer = descriptor_of(type, identity, sizeof(identity));
	file->layer.size = (uint64_t)status.st_size;
	file->fd = fd;
	fd = -1;
	return &file->store;
}
