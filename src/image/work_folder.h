/*
 * A work folder is the hidden folder in which an extraction is put together. Its name is fixed, so the next run finds
 * what a killed one left. The caller owns it, and uses it from one thread.
 */
#pragma once

#include "databake/base/report.h"
#include "databake/base/text.h"

#define WORK_PREFIX ".databake-partial-"
/* What is stored under this name in it outlasts its run. */
#define WORK_KEPT "whole"

struct work_folder {
	char *path; /* NULL unless it is held */
	int fd, lock;
};

/* Makes the folder, or waits until no other process holds it, and removes what earlier runs left but for WORK_KEPT. */
bool work_folder_claim(struct work_folder *work, const char *path, struct report *report, struct error *err);
/* Removes a folder in it with all that it holds, as far as it can. */
void work_folder_discard(const struct work_folder *work, const char *name);
/* Removes the folder, if nothing is left in it. */
void work_folder_release(struct work_folder *work);

/* The names in a folder, whose `path` is relative to the descriptor `at`. Sets only errno on failure. */
bool folder_list(int at, const char *path, struct strings *names);
