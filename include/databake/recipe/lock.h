/*
 * A lock file records what a recipe's sources resolved to in the last build, so that --locked can detect a change
 * (docs/recipes.md). The record of one source is called a pin. One thread at a time.
 */
#pragma once

#include "databake/bake/build.h"

struct lock;

/*
 * Reads the lock file beside a recipe, and writes nothing. `written` comes from recipe_load(), and is copied. With
 * `locked` the file must exist and be undamaged. A newer format, or another program's file under that name, is refused
 * either way. Failures are ERROR_USAGE.
 */
struct lock *lock_open(const char *recipe_path, const struct strings *written, bool locked, struct error *err);
/* NAME.lock for NAME.yaml. Lives as long as the lock. */
const char *lock_path(const struct lock *lock);
/*
 * A build_environment's on_pins. The recipe's sources come first, in its order. Copies the pins; if `locked`, fails
 * unless they are the recorded ones.
 */
bool lock_on_pins(void *context, const struct source_pin *pins, size_t count, struct error *err);
/* False when a lock of version 1 is being checked, which has no use for the content of local files. */
bool lock_wants_content(const struct lock *lock);
/* After lock_on_pins(): says so if that has left local files unchecked. */
void lock_warn_if_weak(const struct lock *lock, struct report *report);
/* Records the pins, at once or not at all. A file that already holds them is left untouched. */
bool lock_save(struct lock *lock, struct error *err);
void lock_close(struct lock *lock);
DEFINE_AUTO(lock, lock_close)
