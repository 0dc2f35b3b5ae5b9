/*
 * A pool runs tasks on worker threads, which it starts as they are needed. Tasks start in the order of submission, each
 * in the cancellation scope of its submitter.
 *
 * The caller owns the context and the items. The first task to fail gives the pool its error, and the tasks that have
 * not started are then dropped. Any thread may call, but only the owner finishes a pool.
 */
#pragma once

#include <stddef.h>

#include "databake/base/budget.h"
#include "databake/base/error.h"

struct pool;
typedef bool pool_task(void *context, void *item, struct error *err);

struct pool *pool_start(unsigned threads, pool_task *task, void *context);
/*
 * For a pool that lives long: it takes its threads from a budget, whose minimum is at least 1, and returns each after a
 * second without work.
 */
struct pool *pool_start_within(struct budget *budget, unsigned threads, pool_task *task, void *context);
/*
 * Never blocks. False if the item is dropped, because a task has failed or no thread could start: whoever waits for
 * the item itself, and not for pool_finish(), must heed that.
 */
bool pool_submit(struct pool *pool, void *item);
/* The same, but it also drops an item that would have to wait for a thread. */
bool pool_submit_now(struct pool *pool, void *item);
/* Sends a signal to each of the pool's threads. */
void pool_signal(struct pool *pool, int number);
/* Waits for every task, those submitted meanwhile too, and frees the pool. */
bool pool_finish(struct pool *pool, struct error *err);

/* Runs step(context, 0) ... step(context, count - 1) on up to `threads` threads. */
typedef bool pool_step(void *context, size_t index, struct error *err);
bool pool_each(unsigned threads, size_t count, pool_step *step, void *context, struct error *err);
