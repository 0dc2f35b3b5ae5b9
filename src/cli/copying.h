/* `copy`, `tag`, `push` and `pull -o` all copy their first operand, through this function. */
#pragma once

#include "reading.h"

/* The row for a command's table, whose struct has a `uint64_t chunk_size`. */
#define CHUNK_SIZE_OPTION(type)                                                                                        \
	{                                                                                                              \
		"chunk-size", 0, OPTION_SIZE, offsetof(type, chunk_size),                                              \
			.value_name = "N", .help = "Upload in requests of this size, for a proxy that limits them",    \
			.min = 1, .max = 1024 * GiB                                                                    \
	}

/* All is borrowed, and any pointer may be NULL. */
struct copy_order {
	const struct reference *target; /* NULL: the image's own repository or layout, where it gets `tags` */
	const struct strings *key_files;
	const char *digest_file;
	const struct strings *tags;
	bool may_qualify; /* as in struct copy_request */
};

/* Prints the result. */
bool copy_operand(struct invocation *invocation, const struct copy_order *order, struct error *err);
