/*
 * A copy of a process's environment variables. Only src/cli reads the real ones. It makes this copy and hands it down,
 * so that other code depends on nothing but its arguments. The copy never changes, so any thread may read it. Wherever
 * an environment is taken, NULL stands for an empty one.
 */
#pragma once

#include "databake/base/memory.h"

struct environment;

/* Copies a NULL-terminated array of "NAME=value". */
struct environment *environment_open(const char *const *variables);
void environment_close(struct environment *environment);
DEFINE_AUTO(environment, environment_close)

/* The value, which the environment owns. NULL if it is unset or empty: CI systems define missing values as empty. */
const char *environment_get(const struct environment *environment, const char *name);
/* The same, but an empty value is returned as "". */
const char *environment_get_exact(const struct environment *environment, const char *name);
/* Whether the value is 1, true, yes or on. */
bool environment_is_true(const struct environment *environment, const char *name);
/* A copy of `path` with a leading "~/" replaced by $HOME, which the caller frees. NULL if that needs an unset HOME. */
char *environment_expand_home(const struct environment *environment, const char *path);
/* All variables, in the form that execve() takes. */
char *const *environment_variables(const struct environment *environment);
