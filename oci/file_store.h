/* The read-only backend of a store whose reference `is_file`. */
#pragma once

#include "backend.h"

/* Fails unless the file starts as SquashFS or EROFS does. */
struct store *file_store_open(const struct reference *reference, const struct store_options *options,
			      struct error *err);
