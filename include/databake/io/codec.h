/*
 * Compressed streams, read in this process. We call the codecs ourselves because libarchive skips some of their
 * checksums. Any thread may call; a reader serves one at a time.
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

/* By the first bytes of a file. */
enum codec codec_of(const uint8_t *head, size_t size);
/* Takes `input` and reads it to its end: one compressed stream, or several joined. Faults are ERROR_DAMAGED. */
struct reader *codec_reader(enum codec codec, struct reader *input);

/*
 * Whether `zeros` bytes at the end of `size` can be what a tar program adds, compressed or not, to fill a record of a
 * usual size. More are what is left of a download that set its room aside and did not finish.
 */
bool codec_is_padding(uint64_t zeros, uint64_t size);
