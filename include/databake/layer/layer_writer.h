/*
 * This writes a layer in the default format: one blob that is both a tar and an EROFS image. The layout is planned from
 * the names and sizes alone, so the blob can then be streamed with no seek and no copy on disk. Only reading the files'
 * content can fail.
 */
#pragma once

#include "databake/io/reader.h"
#include "databake/layer/hash_pairing.h"
#include "databake/layer/layer.h"
#include "databake/tree/tree.h"

/* EROFS counts blocks in 32 bits. This leaves space for the headers and the check table. */
#define LAYER_FILE_LIMIT (2000 * GiB)

/* A blob is never larger than LAYER_BASE_COST plus the costs of its members. */
#define LAYER_BASE_COST (8 * KiB)
uint64_t layer_member_cost(const struct entry *member);

/* Only one thread may use it at a time. */
struct layer_writer;

/*
 * The members are borrowed, and written in their order. No two share a path and none lies beneath a file. `index` is a
 * path index to carry, or NULL.
 */
struct layer_writer *layer_writer_open(struct entry *const *members, size_t count, const struct buffer *index);
/* The same members as a plain tar, with no filesystem and no check table. */
struct layer_writer *layer_writer_open_tar(struct entry *const *members, size_t count);
void layer_writer_close(struct layer_writer *writer);
DEFINE_AUTO(layer_writer, layer_writer_close)

/* All but the two digests are known from the start. Those are set once the whole blob has been read. */
const struct layer_info *layer_writer_info(const struct layer_writer *writer);

/* Gives the time and the whole content of a file, and fails by its end if that was not the listed size. */
typedef struct reader *content_opener(void *context, const struct entry *file, uint32_t *mtime, struct error *err);
/* The blob from its first byte. Files are opened in the order of the members. `pairing` may be NULL. */
struct reader *layer_writer_read(struct layer_writer *writer, content_opener *open, void *context,
				 struct hash_pairing *pairing);
