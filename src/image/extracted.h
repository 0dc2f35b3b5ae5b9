/* This tells whether a directory that is not empty already holds the files of an image, from an earlier extraction. */
#pragma once

#include <sys/stat.h>

#include "destination.h"
#include "scan.h"

/* For futimens() and utimensat(): this mtime, and the access time as it is. */
#define ONLY_MTIME(seconds) ((const struct timespec[]){ { .tv_nsec = UTIME_OMIT }, { .tv_sec = (seconds) } })

time_t extracted_time(const struct image *image, const struct node *node);

/* Runs the scan, which has no sink, and compares every name and byte with a filled destination. Changes nothing. */
bool extracted_check(struct scan *scan, const struct destination *destination, struct error *err);
