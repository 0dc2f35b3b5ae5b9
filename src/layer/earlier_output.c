#include "databake/layer/earlier_output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/layer/file_time.h"
#include "databake/oci/manifest.h"
#include "databake/tree/path.h"
#include "erofs/format.h"
#include "squashfs/format.h"

#define JSON_LIMIT (64 * MiB)

/* Opens no device or pipe. */
static bool read_start(const char *path, struct buffer *out, size_t limit)
{
	struct stat status;
	AUTO_FD int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	size_t size = fd < 0 ? 0 : MIN((uint64_t)status.st_size, limit);

	return size && file_read_at(fd, buffer_extend(out, size), size, 0, &(struct error){ 0 });
}

bool earlier_output_is_digest(const char *path)
{
	SCOPED(buffer) text = { 0 };
	struct digest digest;

	return read_start(path, &text, KiB) && digest_parse(&digest, text_trim(text.data));
}

/* The first release gave every filesystem the time 0. */
static bool is_our_time(uint64_t time)
{
	return !time || time == FILE_TIME_FIXED;
}

/* mksquashfs and mkfs.erofs write the time of day, and an export table or a checksum. */
bool earlier_output_is_filesystem(const char *path)
{
	SCOPED(buffer) start = { 0 };
	struct squashfs_superblock squashfs;
	struct erofs_superblock erofs;
	const size_t size = EROFS_SUPERBLOCK_OFFSET + sizeof(erofs);

	if (!read_start(path, &start, size) || start.size < size)
		return false;
	memcpy(&squashfs, start.data, sizeof(squashfs));
	memcpy(&erofs, start.data + EROFS_SUPERBLOCK_OFFSET, sizeof(erofs));
	if (LE_GET(squashfs.magic) == SQUASHFS_MAGIC)
		return is_our_time(LE_GET(squashfs.mtime)) && LE_GET(squashfs.export_table) == SQUASHFS_NO_TABLE &&
		       LE_GET(squashfs.flags) & SQUASHFS_WITHOUT_XATTRS;
	return LE_GET(erofs.magic) == EROFS_MAGIC && is_our_time(LE_GET(erofs.build_time)) &&
	       !LE_GET(erofs.compatible_features) &&
	       memcmp(erofs.uuid, (uint8_t[sizeof(erofs.uuid)]){ 0 }, sizeof(erofs.uuid)) == 0;
}

bool earlier_output_is_layout(const char *path)
{
	AUTO_FREE char *index_path = path_join(path, "index.json");
	AUTO_JSON json_t *index = json_load_file(index_path, 0, NULL);
	const json_t *entries = json_object_get(index, "manifests");

	for (size_t i = 0; i < json_array_size(entries); i++) {
		const char *name = json_string_value(json_object_get(json_array_get(entries, i), "digest"));
		SCOPED(buffer) manifest = { 0 };
		struct digest digest;

		if (!digest_parse(&digest, name))
			continue;

		AUTO_FREE char *blob = string_format("%s/blobs/sha256/%s", path, name + DIGEST_HEX_OFFSET);

		if (read_start(blob, &manifest, JSON_LIMIT) && strstr(manifest.data, "\"io.databake."))
			return true;
	}
	return !json_array_size(entries);
}
