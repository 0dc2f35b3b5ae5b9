/*
 * A sample takes a share of a dataset's files by a hash of each one's stem, so the choice holds as files come and go,
 * and a larger sample contains a smaller one. Users rely on the choice: it must never change. Any thread may call.
 */
#pragma once

#include <stdbool.h>

bool sample_takes(const char *path, double percent, unsigned seed);
