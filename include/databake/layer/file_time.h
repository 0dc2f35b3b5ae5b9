/*
 * A file's mtime follows from its content, so that tools which cache by path and mtime notice a new version of a
 * dataset. docs/format.md is the specification.
 */
#pragma once

#include <stdint.h>

#include "databake/base/memory.h"

/* The time of directories, symlinks and empty files: 1980-01-02, which zip accepts in every time zone. */
#define FILE_TIME_FIXED 315619200U
/* 2020-01-01, which no clock sees as the future. Times of content lie between the two. */
#define FILE_TIME_END 1577836800U
/* A file of up to this size is hashed in memory, so its time is the same from every kind of source. */
#define FILE_TIME_BUFFER_LIMIT (8 * MiB)

/* The time that stands for a hash or a version. It is never 0. */
uint32_t file_time_of_hash(uint64_t hash);
uint32_t file_time_of_content(const void *data, size_t size);

/* Gives file_time_of_content() for content that comes in pieces. Starts zeroed; one thread at a time. */
struct time_hasher {
	void *state;
};
/* Before each file. */
void time_hasher_start(struct time_hasher *timer);
void time_hasher_add(struct time_hasher *timer, const void *data, size_t size);
uint32_t time_hasher_result(const struct time_hasher *timer);
void time_hasher_release(struct time_hasher *timer);
