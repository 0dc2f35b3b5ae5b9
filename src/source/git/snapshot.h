/*
 * A snapshot is one commit of one repository, fetched or found on this machine. After it is open, any thread may read
 * its objects.
 */
#pragma once

#include "transport.h"

/* What to open. The texts are borrowed; all but `url` may be NULL. */
struct snapshot_request {
	const char *url;
	const char *ref, *page; /* as for refs_choose() */
	bool named_by_user;     /* its host becomes the keyring's home */
};

struct git_snapshot {
	const struct git_session *session;
	char *url;                    /* what its submodules' relative URLs start from */
	struct git_location location; /* after insteadOf rules and redirects */
	bool moved;                   /* by a redirect */
	git_repository *repository;   /* bare, and blind to the user's settings */
	git_odb *objects;
	git_oid commit, tree;
	char *ref;  /* the full name that the commit was found under, or NULL */
	char *path; /* what followed the ref in `page` */
	struct git_settings gitmodules, lfsconfig;

	char *git_dir;              /* of a repository on this machine, else NULL */
	struct git_settings config; /* of the same */
	struct last_act removal;
	char *scratch; /* the directory of `repository`, while that exists */
};

/* The session outlives the snapshot. */
struct git_snapshot *git_snapshot_open(const struct git_session *session, const struct snapshot_request *request,
				       struct error *err);
/* The submodule at `path` of `parent`. Gives true and NULL for one that is marked `update = none`. */
bool snapshot_open_submodule(struct git_snapshot *parent, const char *path, const git_oid *commit,
			     struct git_snapshot **submodule, struct error *err);
void git_snapshot_close(struct git_snapshot *snapshot);
DEFINE_AUTO(git_snapshot, git_snapshot_close)

/* For snapshot.c and fetch.c. */
struct choice;
/* Replaces `repository` by an empty one. */
bool snapshot_start_over(struct git_snapshot *snapshot, struct error *err);
/* Sets `commit`, `tree`, `ref` and `path`. ERROR_MISSING when the repository does not hold the choice. */
bool snapshot_settle(struct git_snapshot *snapshot, const struct choice *choice, struct error *err);
bool snapshot_fetch(struct git_snapshot *snapshot, const struct snapshot_request *request, struct error *err);
