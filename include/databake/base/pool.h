/* Worker threads. The first task to fail gives the pool its error; tasks that have not started are dropped. */
#pragma once

#include <stddef.h>

#include "databake/base/error.h"

struct pool;
typedef bool pool_task(void *context, void *item, struct error *err);

/* Tasks start in the order of submission. Threads start as they are needed. */
struct pool *pool_start(unsigned threads, pool_task *task, void *context);
/*
 * From any thread, a task included. Never blocks. False if the item is dropped, because a task has failed or no thread
 * could start: whoever waits for the item itself, and not for pool_finish(), must heed that.
 */
bool pool_submit(struct pool *pool, void *item);
/* Waits for every task, those submitted meanwhile too, and frees the pool. */
bool pool_finish(struct pool *pool, struct error *err);

/* Runs step(context, 0) ... step(context, count - 1) on up to `threads` threads. */
typedef bool pool_step(void *context, size_t index, struct error *err);
bool pool_each(unsigned threads, size_t count, pool_step *step, void *context, struct error *err);
