/*
 * These functions compress and decompress single blocks in memory. The same input, codec and level always give the same
 * bytes. Any thread may call.
 */
#pragma once

#include "databake/base/memory.h"

/* A block is one zstd frame, one zlib stream, or one bare LZ4 block. */
enum compression_kind {
	COMPRESSION_NONE,
	COMPRESSION_ZSTD,
	COMPRESSION_GZIP,
	COMPRESSION_LZ4,
};

struct compression {
	enum compression_kind kind;
	int level; /* for LZ4, 1 is the fast coder and 2 to 12 the thorough one */
};

/* The names of the kinds, followed by NULL. */
extern const char *const compression_names[];

/* "zstd", "zstd:19", "gzip", "lz4" or "none". Failures are ERROR_USAGE. */
bool compression_parse(struct compression *compression, const char *text, struct error *err);
struct compression compression_default(enum compression_kind kind);
const char *compression_name(enum compression_kind kind);
/* The version of the library that compresses. Another version may give other bytes. */
const char *compression_version(enum compression_kind kind);

/* A compressor keeps the codec's working memory between calls: one copy for each thread that uses it at once. */
struct compressor;
struct compressor *compressor_open(struct compression compression);
struct compression compressor_setting(const struct compressor *compressor);
void compressor_close(struct compressor *compressor);
DEFINE_AUTO(compressor, compressor_close)

/* The size of the result; 0 when it does not fit in `capacity`, or the kind is COMPRESSION_NONE. */
size_t compressor_run(struct compressor *compressor, const void *data, size_t size, void *out, size_t capacity);
/* Looks at about 3% of the bytes. False for what is compressed already, such as JPEG, Parquet and video. */
bool compression_may_help(const void *data, size_t size);

/* A block that is malformed, or gives more than `capacity` bytes, is ERROR_DAMAGED. *made is the size of the result. */
bool decompress_block(enum compression_kind kind, const void *data, size_t size, void *out, size_t capacity,
		      size_t *made, struct error *err);
