/*
 * Carries libgit2's conversation with a server. Its own transports keep credentials across redirects, cannot be
 * interrupted, and do not read ~/.ssh/config; this one uses our HTTP client and the system's ssh instead.
 */
#pragma once

#include <git2.h>

#include "databake/source/source.h"
#include "keyring.h"
#include "settings.h"

/* What the repositories of one source share. */
struct git_session {
	const struct source_context *context;
	struct git_settings settings; /* the user's */
	struct keyring *keyring;
};

/* The payload of libgit2's callbacks. One thread at a time. */
struct git_peer {
	const struct git_session *session;
	struct git_location *location; /* its url follows a redirect of the first request */
	bool *moved;                   /* set when it has, as the new path may be a secret */
	size_t received;               /* bytes of the pack */
	bool failed;                   /* libgit2 carries only a text, so the cause is kept here */
	struct error failure;
};

void git_peer_set_callbacks(struct git_peer *peer, git_remote_callbacks *callbacks);
/* Why a libgit2 call that used the peer has failed. Returns false. */
bool git_peer_error(const struct git_peer *peer, struct error *err);
