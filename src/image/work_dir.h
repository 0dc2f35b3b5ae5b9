/*
 * A work directory is the hidden directory in which an extraction is put together. Its name is fixed, so the next run
 * finds what a killed one left. The caller owns it, and uses it from one thread.
 */
#pragma once

#include "databake/base/report.h"
#include "databake/base/text.h"

#define WORK_PREFIX ".databake-partial-"
/* What is stored under this name in it outlasts its run. */
#define WORK_KEPT "whole"

struct work_dir {
	char *path; /* NULL unless it is held */
	int fd, lock;
};

/* Makes the directory, or waits until no other process holds it. Removes what earlier runs left, but for WORK_KEPT. */
bool work_dir_claim(struct work_dir *work, const char *path, struct report *report, struct error *err);
/* Removes a directory in it with all that it holds, as far as it can. */
void work_dir_discard(const struct work_dir *work, const char *name);
/* Removes the directory, if nothing is left in it. */
void work_dir_release(struct work_dir *work);
