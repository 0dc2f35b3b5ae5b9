/*
 * A content pin is what a lock file holds about the content of a source. It is needed because the listing of a local
 * source has only the name and the size of each file.
 */
#pragma once

#include "databake/base/digest.h"

enum pin_scope {
	PIN_NOTHING,
	PIN_SHARE, /* in a shard, a part of the files, which `assemble` adds to the other parts; else all files */
	PIN_ALL,
};

struct content_pin_options {
	enum pin_scope scope;
	bool strict;       /* a file whose changes could not be detected is an error */
	const char *cache; /* a directory for the hashes of files with trusted versions; may be NULL */
};

struct content_pin {
	enum pin_scope scope; /* what `sum` covers */
	struct digest sum;    /* of the hashes of a local source's files */
	uint64_t identity;    /* of what the source's identity() gives; 0 if it has none */
};
