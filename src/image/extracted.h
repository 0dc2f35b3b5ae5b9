/* Tells whether a folder that is not empty is an image's extracted tree. */
#pragma once

#include <sys/stat.h>

#include "destination.h"
#include "sweep.h"

/* For futimens() and utimensat(): this mtime, and the access time as it is. */
#define ONLY_MTIME(seconds) ((const struct timespec[]){ { .tv_nsec = UTIME_OMIT }, { .tv_sec = (seconds) } })

time_t extracted_time(const struct image *image, const struct node *node);

/* Runs the sweep, which has no sink, and compares every name and byte with a filled destination. Changes nothing. */
bool extracted_check(struct sweep *sweep, const struct destination *destination, struct error *err);
