/*
 * An ignore filter decides which names a source leaves out as it walks its tree. Besides the listing's --include and
 * --exclude, it applies .databakeignore and the list of well-known secrets, and it reports what it left out. It owns
 * its rules and borrows the rest. Once it is loaded, any thread may call.
 */
#pragma once

#include "databake/source/source.h"

#define IGNORE_FILE ".databakeignore"

/* Set the first three fields, and zero the rest. */
struct ignore_filter {
	struct listing *listing;
	struct report *report;
	const struct strings *includes; /* the source's; when this is set, well-known secrets are left out */
	struct strings rules;
	_Atomic uint64_t ignored, skipped;
};

enum ignore_verdict {
	VERDICT_TAKEN,
	VERDICT_FILTERED,
	VERDICT_IGNORED,
	VERDICT_SECRET,
	VERDICT_SPECIAL, /* a socket, a pipe or a device */
	VERDICT_OWN,     /* an output or scratch file of the build itself */
};

/* Reads and closes `content`, the IGNORE_FILE at the top of the tree. It is NULL if opening it has failed with *err. */
bool ignore_filter_load(struct ignore_filter *self, struct reader *content, struct error *err);
/* Decides by the name alone, and also asks listing_wants(). It reports nothing. */
enum ignore_verdict ignore_filter_decide(struct ignore_filter *self, const char *origin, bool is_dir);
/* Whether a `!` rule or an --include names this credentials file, or a well-known secret that holds it. */
bool ignore_filter_takes_back(const struct ignore_filter *self, const char *origin);
/*
 * For --follow-symlinks: whether `path`, which a link passes through, is a well-known secret that is left out. `top` is
 * the source's top in the same tree.
 */
bool ignore_filter_is_secret(const struct ignore_filter *self, const char *top, const char *path, bool is_dir);
void ignore_filter_report(struct ignore_filter *self, const char *origin, enum ignore_verdict verdict);
/* Decides, reports, and returns whether the name is taken. */
bool ignore_filter_wants(struct ignore_filter *self, const char *origin, bool is_dir);
void ignore_filter_report_totals(struct ignore_filter *self);
/* Also reports the totals, unless that is done. */
void ignore_filter_release(struct ignore_filter *self);

/* Whether a symlink stands for a file that git-annex or DVC keeps in a directory that is left out. */
bool is_annex_or_dvc_link(const char *target);
