/* The segments and blobs in the cache's directory. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "disk.h"

#define PREFIX "databake-"
#define DISK_BLOCK 4096

struct cache_name segment_name(uint32_t id)
{
	struct cache_name name;

	snprintf(name.text, sizeof(name.text), PREFIX "%08x.chunks", id);
	return name;
}

struct digest blob_key(const char *domain, const struct digest *blob)
{
	struct sha256 hash;

	if (!domain)
		return *blob;
	sha256_begin(&hash);
	sha256_add_text(&hash, domain);
	sha256_add(&hash, blob, DIGEST_SIZE);
	return sha256_end(&hash);
}

struct cache_name blob_name(const struct digest *blob)
{
	struct cache_name name;

	snprintf(name.text, sizeof(name.text), PREFIX "%s.blob", digest_format(blob).text + DIGEST_HEX_OFFSET);
	return name;
}

uint32_t owner_of(const struct digest *blob)
{
	return (uint32_t)le_get(blob->bytes, sizeof(uint32_t));
}

/* A name is ours only if we would write it just so. */
static bool recognise(struct cache_file *file, const char *name)
{
	const char *rest = text_after(name, PREFIX);
	AUTO_FREE char *hex = rest ? string_copy_n(rest, strcspn(rest, ".")) : NULL;
	struct digest blob;

	if (!hex)
		return false;
	if (text_from_hex(&blob, sizeof(blob), hex)) {
		*file = (struct cache_file){ .name = blob_name(&blob), .blob = blob };
	} else {
		uint32_t id = (uint32_t)strtoul(hex, NULL, 16);

		if (!SEGMENT_CLOCK(id) || SEGMENT_CLASS(id) >= SEGMENT_CLASSES)
			return false;
		*file = (struct cache_file){ .name = segment_name(id), .segment = id };
	}
	return strcmp(file->name.text, name) == 0;
}

static int compare_files(const void *a, const void *b)
{
	const struct cache_file *first = a, *second = b;

	return (first->segment > second->segment) - (first->segment < second->segment);
}

bool cache_files_list(const struct disk *disk, struct cache_files *files, struct error *err)
{
	int fd = openat(disk->dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir) {
		file_release(&fd);
		return error_errno(err, "list the directory");
	}
	for (const struct dirent *entry; (entry = readdir(dir));) {
		struct cache_file file;
		struct stat status;

		if (!recognise(&file, entry->d_name) ||
		    fstatat(disk->dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
			continue;
		file.size = MIN((uint64_t)status.st_size, LEDGER_SIZE_MAX);
		file.allocated = (uint64_t)status.st_blocks * 512;
		file.used_time = status.st_mtime;
		LIST_PUSH(files, file);
	}
	closedir(dir);
	if (files->count)
		qsort(files->items, files->count, sizeof(*files->items), compare_files);
	return true;
}

void cache_files_release(struct cache_files *files)
{
	free(files->items);
}

int disk_open_file(const struct disk *disk, const char *name, int flags)
{
	return openat(disk->dir, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

uint64_t file_footprint(uint64_t size)
{
	/* With space for the filesystem's map of the file, even if that is in many pieces. */
	return ROUND_UP(size + size / 1024, DISK_BLOCK) + DISK_BLOCK;
}

bool blob_is_pinned(const struct disk *disk, const struct cache_file *blob)
{
	AUTO_FD int fd = disk_open_file(disk, blob->name.text, O_RDWR);

	return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0;
}

uint64_t disk_pinned_bytes(const struct disk *disk)
{
	SCOPED(cache_files) files = { 0 };
	struct error ignored;
	uint64_t bytes = 0;

	cache_files_list(disk, &files, &ignored);
	for (size_t i = 0; i < files.count; i++)
		if (!files.items[i].segment && blob_is_pinned(disk, &files.items[i]))
			bytes += file_footprint(files.items[i].size);
	return bytes;
}

bool disk_remove_blob(struct disk *disk, const struct cache_file *blob)
{
	/* Pins are taken under the ledger's lock, so none can come between these two. */
	if (blob_is_pinned(disk, blob) || unlinkat(disk->dir, blob->name.text, 0) < 0)
		return false;
	disk->ledger.blob_bytes -= MIN(disk->ledger.blob_bytes, file_footprint(blob->size));
	return true;
}

bool disk_remove_segment(struct disk *disk, struct segment *segment)
{
	if (unlinkat(disk->dir, segment_name(segment->id).text, 0) < 0 && errno != ENOENT)
		return false;
	ledger_remove(&disk->ledger, segment);
	return true;
}

/* A segment that the ledger does not know is taken as full, and as nobody's until it is read. */
static struct segment account_for(struct ledger *known, const struct cache_file *file)
{
	const struct segment *segment = ledger_find(known, file->segment);

	if (segment && segment->size == file->size)
		return *segment;
	return (struct segment){ .id = file->segment,
				 .used_clock = SEGMENT_CLOCK(file->segment),
				 .used_time = (uint32_t)file->used_time,
				 .size = file->size,
				 .filled = file->size };
}

bool disk_reconcile(struct disk *disk, struct error *err)
{
	struct ledger *ledger = &disk->ledger;
	AUTO_FREE struct ledger *known = NEW(struct ledger);
	SCOPED(cache_files) files = { 0 };
	struct stat status;

	if (!cache_files_list(disk, &files, err))
		return false;
	*known = *ledger;
	ledger->count = ledger->blob_bytes = 0;
	for (const struct cache_file *file = files.items; file < files.items + files.count; file++) {
		if (!file->segment) {
			ledger->blob_bytes = MIN(ledger->blob_bytes + file_footprint(file->size), LEDGER_SIZE_MAX);
		} else if (ledger->count < LEDGER_SEGMENTS_MAX) {
			ledger->segments[ledger->count++] = account_for(known, file);
			ledger->clock = MAX(ledger->clock, SEGMENT_CLOCK(file->segment));
		} else {
			unlinkat(disk->dir, file->name.text, 0);
		}
	}
	disk->dir_bytes = fstat(disk->dir, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
	return true;
}
