/*
 * A filter applies the --include and --exclude patterns of one source. It remembers which patterns have matched, so
 * that one which never does can be reported. Any thread may call.
 */
#pragma once

#include "databake/source/source.h"
#include "databake/tree/pattern_set.h"

struct filter {
	const struct source_options *options;
	struct pattern_set *includes, *excludes; /* a pattern's id is its place in `matched` */
	atomic_bool *matched;                    /* one for each pattern: the includes, then the excludes */
	bool included;                           /* the names are those of an archive that --include took whole */
};

/* The options outlive it. */
struct filter filter_of(const struct source_options *options);
void filter_release(struct filter *filter);
/* A filter with the same patterns and its own marks. `filter` outlives it, and the caller frees only `matched`. */
struct filter filter_share(const struct filter *filter);
size_t filter_count(const struct filter *filter);

/* These two also mark every pattern of their kind that matches. */
bool filter_excludes(const struct filter *filter, const char *name, bool is_dir);
bool filter_includes(const struct filter *filter, const char *name, bool is_dir);
/* Whether the includes could take the directory or something beneath it. */
bool filter_may_include(const struct filter *filter, const char *dir);
/* Call it for a directory that is not entered. The patterns that lead into it then count as matched. */
void filter_skip_dir(const struct filter *filter, const char *dir);
