/* A digest of the content of a local source, which stands in a lock file for versions that hold on one machine only. */
#pragma once

#include "databake/digest.h"

enum pin_scope {
	PIN_NOTHING,
	PIN_SHARE, /* in a shard, a part of the files, which `assemble` adds to the other parts; else all files */
	PIN_ALL,
};

struct content_pin_options {
	enum pin_scope scope;
	const char *cache; /* a folder for the hashes of files with trusted versions; may be NULL */
};

struct content_pin {
	enum pin_scope scope; /* what `sum` covers */
	struct digest sum;
};
