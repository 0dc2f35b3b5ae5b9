/*
 * A packer writes a SquashFS or EROFS image whose layout depends on how the content compresses, and so cannot be
 * planned ahead. It takes the files' content first, in any order, and the names last. The same calls and codec always
 * give the same bytes. Only one thread may use it at a time.
 */
#pragma once

#include "databake/base/ordered_queue.h"
#include "databake/io/compress.h"
#include "databake/tree/tree.h"

/* What a packer may hold in buffers, besides a few dozen bytes for each file. */
#define PACKER_MEMORY (16 * MiB)

/* Borrowed until the packer closes. */
struct pack_options {
	int fd; /* an empty file, which the packer may read and write at any offset */
	struct compressor *compressor;
	struct worker_pool *workers;
};

struct packed {
	uint64_t size;            /* of the file: a multiple of 4096 */
	uint64_t metadata_offset; /* all but the superblock that a listing needs lies from here on */
};

/* An implementation embeds this as its first member. After a failure only close() may be called. */
struct packer {
	/* Files are numbered from 0 in the order of these calls. None is empty. With an `mtime` of 0 the packer takes
	 * it from the content. */
	bool (*start_file)(struct packer *self, uint64_t size, uint32_t mtime, struct error *err);
	/* The file's next bytes, in pieces of any size, which leave no trace in the result. */
	bool (*write)(struct packer *self, const void *data, size_t size, struct error *err);
	/*
	 * The members are in any order; no two share a path, none lies beneath a file, and there may be none. files[i]
	 * is the number of member i if that is a file with content. Members may share a number, and some numbers may be
	 * unused.
	 */
	bool (*finish)(struct packer *self, struct entry *const *members, const uint32_t *files, size_t count,
		       struct packed *result, struct error *err);
	void (*close)(struct packer *self);
};

typedef struct packer *packer_constructor(const struct pack_options *options);
/* SquashFS takes every kind of compression, EROFS all but gzip. */
packer_constructor squashfs_packer_open, erofs_packer_open;

/* Chooses the packer by a file name's ending, such as .sqfs or .erofs. Any other ending is ERROR_USAGE. */
packer_constructor *packer_of_file_name(const char *name, struct error *err);

void packer_close(struct packer *packer);
DEFINE_AUTO(packer, packer_close)
