/* This module knows which files hold credentials, so that a build can leave them out of an image. */
#pragma once

#include "databake/base/environment.h"

/* The length of the start of `path` that is a well-known name of a secret, or 0. The path starts at a source's top. */
size_t secrets_match(const char *path);
/* Adds the files of this machine that a build, or a program that it runs, may read credentials from. */
void secrets_find_files(const struct environment *environment, struct strings *paths);
