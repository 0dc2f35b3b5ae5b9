/* This module resolves the branch, tag or commit that the user named, given the refs that a repository has. */
#pragma once

#include <git2.h>

#include "databake/base/memory.h"

#define COMMIT_HEX_LENGTH 40

/* Starts zeroed. */
struct refs {
	struct strings names;
	struct {
		git_oid *items;
		size_t count, capacity;
	} ids;
};
void refs_add(struct refs *refs, const char *name, const git_oid *id);
void refs_release(struct refs *refs);

/* Borrows its texts from the refs and the arguments. */
struct choice {
	const char *ref; /* the full name of a ref that leads to the object; NULL when none does */
	git_oid id;
	size_t digits;    /* of `id` that are known */
	const char *path; /* what follows the ref in `page` */
};

/* `ref` is a branch, tag or commit, and `page` is REF/PATH. With neither, the choice is HEAD. */
bool refs_choose(const struct refs *refs, const char *ref, const char *page, struct choice *choice, struct error *err);
