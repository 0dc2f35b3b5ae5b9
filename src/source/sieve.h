/* What a walk leaves out of a tree, beyond the filters. */
#pragma once

#include "databake/source/source.h"

#define SIEVE_FILE ".databakeignore"

/* Starts zeroed but for its first members. Once loaded, any thread may call. */
struct sieve {
	struct listing *listing;
	struct report *report;
	const struct strings *includes; /* the source's; when this is set, well-known secrets are left out */
	struct strings rules;
	_Atomic uint64_t ignored, skipped;
};

enum sieve_verdict {
	SIEVE_TAKEN,
	SIEVE_FILTERED,
	SIEVE_IGNORED,
	SIEVE_SECRET,
	SIEVE_SPECIAL, /* a socket, a pipe or a device */
	SIEVE_OWN,     /* the build's own */
};

/* Takes the content of SIEVE_FILE at the top of the tree; NULL when opening that has failed with *err. */
bool sieve_load(struct sieve *sieve, struct reader *content, struct error *err);
/* Goes by the name alone, and also asks listing_wants(). Reports nothing. */
enum sieve_verdict sieve_judge(struct sieve *sieve, const char *origin, bool is_folder);
/* Whether a `!` rule or an --include names this credentials file, or a well-known secret that holds it. */
bool sieve_takes_back(const struct sieve *sieve, const char *origin);
/*
 * For --follow-symlinks: whether `path`, which a link passes through, is a well-known secret that is left out. `top` is
 * the source's top in the same tree.
 */
bool sieve_is_secret(const struct sieve *sieve, const char *top, const char *path, bool is_folder);
void sieve_report(struct sieve *sieve, const char *origin, enum sieve_verdict verdict);
/* Judges and reports. */
bool sieve_wants(struct sieve *sieve, const char *origin, bool is_folder);
void sieve_report_totals(struct sieve *sieve);
/* Also reports the totals, unless that is done. */
void sieve_release(struct sieve *sieve);

/* Whether a symlink stands for a file that git-annex or DVC keeps in a folder that is left out. */
bool sieve_is_store_link(const char *target);
