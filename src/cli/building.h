/*
 * The steps that `build`, `assemble` and `k8s build-job` share: they combine a recipe with the flags, and report the
 * result. Only the main thread calls them.
 */
#pragma once

#include "cli.h"
#include "databake/recipe/lock.h"

/* The recipe that is named or, with no operands, the working directory's. NULL when there is none. */
const char *building_find_recipe(const struct invocation *invocation, const char *named);
/* Fills `options` from the recipe, which may be NULL, then adds the operands as sources and applies the flags.
 * `written` is as for recipe_load(). */
bool building_collect_options(const struct invocation *invocation, const char *recipe, struct build_options *options,
			      struct strings *written, struct error *err);
bool building_check_locked(bool locked, const char *recipe, struct error *err);
/* Lays the flags of one table over what a recipe has put in `target`. */
bool building_apply_flags(const struct invocation *invocation, const struct option *table, void *target,
			  struct error *err);
/* `lock` may be NULL. */
struct build_environment building_environment(const struct invocation *invocation, struct lock *lock);
/* Saves the lock, prints the result and writes the digest file. The first and the last may be NULL. */
bool building_finish(struct invocation *invocation, const json_t *result, struct lock *lock, const char *digest_file,
		     struct error *err);
