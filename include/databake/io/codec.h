/*
 * These readers decompress a stream, such as a .gz or .zst file, in this process. They call the codec libraries
 * directly, because libarchive skips some checksums. Only one thread may use a reader at a time.
 */
#pragma once

#include "databake/io/reader.h"

enum codec {
	CODEC_NONE,
	CODEC_GZIP,
	CODEC_ZSTD,
	CODEC_XZ,
	CODEC_BZIP2,
	CODEC_LZ4,
	CODEC_DEFLATE, /* bare, as in a zip */
	CODEC_ZLIB,    /* which HTTP calls "deflate" */
};

/* Detects the codec from the first bytes of a file. */
enum codec codec_of(const uint8_t *head, size_t size);
/* Takes `input` and reads it to its end: one compressed stream, or several joined. Faults are ERROR_DAMAGED. */
struct reader *codec_reader(enum codec codec, struct reader *input);
/* For decoders that have no such limit of their own: fails if a window or dictionary of `size` bytes is too large. */
bool codec_check_window(const char *format, uint64_t size, struct error *err);

/*
 * Whether `zeros` zero bytes at the end of `size` bytes can be the padding with which a tar program fills its last
 * record. More zeros than that are the sign of an unfinished download into a preallocated file.
 */
bool codec_is_padding(uint64_t zeros, uint64_t size);
