/*
 * A stream is a file that must be read from front to back before its layers can be planned: an archive that is
 * unpacked, or a file whose size is unknown. A SOURCE that is an archive is unpacked, and with --extract so are the
 * archives inside a source.
 *
 * The list owns its streams, and must be released before the inputs. Once they are chosen, any thread may read it.
 */
#pragma once

#include "../inputs.h"
#include "databake/archive/archive.h"

struct stream {
	struct input *input;
	uint32_t number;      /* its position in the list, from 1, which its members get as their `archive` */
	struct entries parts; /* one file, or the parts of a split archive */
	struct filter filter; /* that its members' names are matched with */
	bool is_archive;
	struct unpacker *unpacker; /* for an archive; the streams of one input share it */
	char *dir;                 /* that an archive's members go under */
	unsigned nested;           /* how many levels of archives inside it are unpacked too */
};

/* Starts zeroed. */
struct streams {
	struct stream *items;
	size_t count, capacity;
	struct {
		struct unpacker **items;
		size_t count, capacity;
	} unpackers;
};

/* Decides which of the files that the listings hold back are streams, and places the others. It reads their first
 * bytes. */
bool streams_choose(struct streams *streams, struct inputs *inputs, const struct source_context *context,
		    struct prefetch *prefetch, struct error *err);
/* The bytes that there are to read, or SIZE_UNKNOWN. */
uint64_t streams_size(const struct streams *streams);
/* Adds to a hash whatever decides what becomes of a stream, besides its content. */
void stream_hash_handling(const struct stream *stream, struct sha256 *hash);
void streams_release(struct streams *streams);
