/*
 * Zip, after PKWARE's APPNOTE. We read the directory ourselves because libarchive does not tell where a member lies,
 * and members must open in any order and from any thread.
 */
#pragma once

#include <assert.h>

#include "databake/base/endian.h"
#include "volume.h"

enum zip_method {
	ZIP_STORED = 0,
	ZIP_DEFLATE = 8,
	ZIP_DEFLATE64 = 9,
	ZIP_BZIP2 = 12,
	ZIP_LZMA = 14,
	ZIP_ZSTD = 93,
	ZIP_XZ = 95,
	ZIP_PPMD = 98,
};

#define ZIP_FLAG_ENCRYPTED 0x0001
#define ZIP_FLAG_LZMA_END_MARK 0x0002
#define ZIP_FLAG_UTF8 0x0800
#define ZIP_EXTRA_ZIP64 0x0001

struct zip_local_header {
	uint8_t magic[4];
	le16 needed_version, flags, method, time, date;
	le32 crc, packed_size, size;
	le16 name_size, extra_size;
};
static_assert(sizeof(struct zip_local_header) == 30, "zip local header");

/* Where a member's content is, and how to check it. An entry's `detail` points at one. */
struct zip_place {
	uint64_t header, packed_size;
	uint32_t crc;
	uint16_t name_hash; /* names have no checksum, but each is stored twice */
	uint8_t method, flags;
};

uint16_t zip_hash_name(const char *name, size_t size);
bool zip_method_is_known(unsigned method);
extern const struct source_ops zip_member_ops;
bool zip_member_is_seekable(struct source *self, const struct entry *entry);

/* One member, as the directory tells it. */
struct zip_record {
	struct zip_place place;
	uint64_t size;
	const char *name; /* until the next record is read */
	bool utf8;        /* the archive says that the name is */
	bool from_unix, is_dir;
	unsigned mode; /* as st_mode, or 0 */
};

struct zip_directory {
	struct volume *volume;
	uint64_t start, size, count;
	uint64_t bias; /* the size of a program that was put before the zip */
	bool wide;     /* Zip64 */
	bool wraps;    /* It passes 4 GiB without that, as macOS wrote them, so offsets lack their high bits. */
	uint64_t volumes, start_volume; /* An offset counts from the start of its volume. */
};

bool zip_directory_find(struct zip_directory *directory, struct volume *volume, struct error *err);
typedef bool zip_record_visitor(void *context, const struct zip_record *record, struct error *err);
/* Fails on a member that is encrypted, compressed in an unknown way, or outside the archive. */
bool zip_directory_read(const struct zip_directory *directory, zip_record_visitor *visit, void *context,
			struct error *err);
/* Takes `input`. Deflate64 has no checksum of its own. */
struct reader *deflate64_reader(struct reader *input);
