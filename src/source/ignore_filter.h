/*
 * An ignore filter decides which names a source leaves out as it walks its tree. Besides the listing's --include and
 * --exclude, it applies .databakeignore and the list of well-known secrets, and it reports what it left out. It owns
 * its rules and borrows the rest. Once it is loaded, any thread may call.
 */
#pragma once

#include "databake/source/source.h"

#define SIEVE_FILE ".databakeignore"

/* Set the first three fields, and zero the rest. */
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
	SIEVE_OWN,     /* an output or scratch file of the build itself */
};

/* Reads and closes `content`, the SIEVE_FILE at the top of the tree. It is NULL if opening it has failed with *err. */
bool sieve_load(struct sieve *self, struct reader *content, struct error *err);
/* Decides by the name alone, and also asks listing_wants(). It reports nothing. */
enum sieve_verdict sieve_judge(struct sieve *self, const char *origin, bool is_folder);
/* Whether a `!` rule or an --include names this credentials file, or a well-known secret that holds it. */
bool sieve_takes_back(const struct sieve *self, const char *origin);
/*
 * For --follow-symlinks: whether `path`, which a link passes through, is a well-known secret that is left out. `top` is
 * the source's top in the same tree.
 */
bool sieve_is_secret(const struct sieve *self, const char *top, const char *path, bool is_folder);
void sieve_report(struct sieve *self, const char *origin, enum sieve_verdict verdict);
/* Decides, reports, and returns whether the name is taken. */
bool sieve_wants(struct sieve *self, const char *origin, bool is_folder);
void sieve_report_totals(struct sieve *self);
/* Also reports the totals, unless that is done. */
void sieve_release(struct sieve *self);

/* Whether a symlink stands for a file that git-annex or DVC keeps in a folder that is left out. */
bool sieve_is_store_link(const char *target);
