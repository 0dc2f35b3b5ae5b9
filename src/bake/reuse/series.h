/*
 * Tags are of one series if they differ only in their numbers and commit hashes, as train-2026-12-30 and
 * train-2026-12-31 do. Nothing here can fail, and any thread may call.
 */
#pragma once

#include <stdbool.h>

/* What the tags of its series have in common. The caller frees it. */
char *series_of(const char *tag);
/* Whether a tag may come later than another of its series. Commit hashes have no order, so they always may. */
bool series_may_follow(const char *tag, const char *earlier);
/* Whether two tags name different parts of a dataset, as `train` and `val` do. */
bool series_are_splits(const char *a, const char *b);
