/*
 * The prefetcher reads remote and uncached files before their readers ask for them. It keeps many requests in flight,
 * within a fixed amount of memory. A failed request is reported when its file is read. Any thread may open a run, and
 * only one may use that run at a time.
 */
#pragma once

#include "databake/source/source.h"

/* One for a build, shared by its jobs, which hold at most `max_bytes` together. Starts no thread before it is used. */
struct prefetch;
struct prefetch *prefetch_start(uint64_t max_bytes);
void prefetch_stop(struct prefetch *prefetch);
DEFINE_AUTO(prefetch, prefetch_stop)

/* The files that one job is about to read, in order. Those that are quick to read are passed over. */
struct prefetch_run;
/* The list is borrowed until the run closes. */
struct prefetch_run *prefetch_run_open(struct prefetch *prefetch, struct entry *const *entries, size_t count);
/*
 * As source_read(), for any file of the run, remote or not, in the run's order. Close each before asking for the next.
 */
struct reader *prefetch_read(struct prefetch_run *run, const struct entry *entry, struct error *err);
void prefetch_run_close(struct prefetch_run *run);
DEFINE_AUTO(prefetch_run, prefetch_run_close)
