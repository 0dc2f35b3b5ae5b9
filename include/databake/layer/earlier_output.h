/* Tells by its content whether databake wrote what is at a path. Whatever cannot be read is not its own. */
#pragma once

#include <stdbool.h>

/* As --digest-file writes it. */
bool earlier_output_is_digest(const char *path);
/* As --file writes it. */
bool earlier_output_is_filesystem(const char *path);
/* An OCI layout that is empty, or lists something of databake's. */
bool earlier_output_is_layout(const char *path);
