/*
 * A role is the job of the driver or the mounter. One process at a time is active in it, and in an upgrade the next
 * stands by until that has ended. Locks on a file tell which is which, so the death of a process frees its place.
 *
 * A role also answers the health probes of its process. It lasts as long as the process does.
 */
#pragma once

#include "databake/base/cancel.h"
#include "follower.h"

/* Set the first four fields, and zero the rest. */
struct role {
	const char *name;
	const struct node_process *process;
	struct follower *follower;
	pthread_mutex_t *main_lock; /* The process counts as dead while a probe cannot take it. */

	struct cancel_scope scope;
	int lock_fd;
	atomic_bool ready;
};

/* Moves the calling thread to a scope that no signal cancels, and starts the probes and the follower. */
bool role_start(struct role *role, struct error *err);
/* Makes the file of a role's locks. */
bool role_make_lock(const char *dir, const char *name, uid_t owner, struct error *err);
/* Stands by until no other process is active. A signal ends that with ERROR_CANCELLED. */
bool role_await_turn(struct role *role, struct error *err);
/* Whether a signal has asked the process to end. */
bool role_is_leaving(void);
/* Whether another process stands by, and holds all the mounts. */
bool role_has_successor(const struct role *role);
