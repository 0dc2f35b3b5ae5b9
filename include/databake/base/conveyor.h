/* Work that runs on all cores but whose results are taken in order, so that output does not depend on timing. */
#pragma once

#include "databake/base/memory.h"

/* Threads that any number of conveyors share. */
struct crew;
struct crew *crew_start(unsigned threads);
void crew_stop(struct crew *crew);
DEFINE_AUTO(crew, crew_stop)

struct conveyor_ops {
	/* On any thread, beside the work on other items. */
	void (*work)(void *context, void *item);
	/* On the conveyor's own thread, in the order of submission. */
	bool (*take)(void *context, void *item, struct error *err);
	/* Likewise, after take(); or instead of it, once something has failed. */
	void (*release)(void *context, void *item);
};

/* One thread at a time. It holds items of up to `budget` bytes in all, or one larger item. */
struct conveyor;
struct conveyor *conveyor_open(struct crew *crew, size_t budget, const struct conveyor_ops *ops, void *context);
/* Owns the item from here on. Takes earlier results to make room. Without `needs_work` it only keeps its place in line.
 */
bool conveyor_submit(struct conveyor *conveyor, void *item, size_t bytes, bool needs_work, struct error *err);
/* Takes every result. More may be submitted afterwards. */
bool conveyor_drain(struct conveyor *conveyor, struct error *err);
void conveyor_close(struct conveyor *conveyor);
DEFINE_AUTO(conveyor, conveyor_close)
