/* --digest-file, which hands the digest to a CI system. Both functions do nothing for a NULL path. */
#pragma once

#include "databake/base/option.h"

/* The row for a command's table, whose struct has a `char *digest_file`. */
#define DIGEST_FILE_OPTION(type)                                                                                       \
	{                                                                                                              \
		"digest-file", 0, OPTION_TEXT, offsetof(type, digest_file), "FILE",                                    \
			"Write the image's digest to this file"                                                        \
	}

/* Before the work starts, so that a wrong path costs no upload. Leaves the file as it is. */
bool digest_file_check(const char *path, struct error *err);
bool digest_file_write(const char *path, const char *digest, struct error *err);
