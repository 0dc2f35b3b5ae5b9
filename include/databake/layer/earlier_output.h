/*
 * These functions tell from its content whether a file or directory is an output of an earlier build, which a new build
 * may replace. They return false for whatever cannot be read. Any thread may call.
 */
#pragma once

#include <stdbool.h>

/* Whether it is a file as --digest-file writes it. */
bool earlier_output_is_digest(const char *path);
/* Whether it is a filesystem image as --file writes it. */
bool earlier_output_is_filesystem(const char *path);
/* Whether it is an OCI layout that is empty, or that lists an image of databake's. */
bool earlier_output_is_layout(const char *path);
