#include "role.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "sockets.h"

/* Bytes of the lock file. */
#define ACTIVE_BYTE 0
#define STANDBY_BYTE 1
#define TURN_MICROSECONDS 20000
#define PROBES_AT_ONCE 8
#define PROBE_SECONDS 30
#define READY "ready"

static void answer_probe(void *context, int fd)
{
	const struct role *role = context;

	pthread_mutex_lock(role->main_lock);
	pthread_mutex_unlock(role->main_lock);
	const char *state = role->ready ? READY : "starting";

	file_write_all(fd, state, strlen(state), &(struct error){ 0 });
}

bool node_check(const char *health_dir, const char *role, bool only_live, struct error *err)
{
	AUTO_FREE char *name = string_format("databake-%s.sock", role);
	AUTO_FD int fd = socket_connect(health_dir, name, err);
	char state[16] = "";

	if (fd < 0)
		return error_wrap(err, "no %s is running here", role);
	socket_set_timeout(fd, SO_RCVTIMEO, PROBE_SECONDS);
	if (recv(fd, state, sizeof(state) - 1, MSG_WAITALL) <= 0)
		return error_set(err, "the %s does not answer", role);
	if (only_live || strcmp(state, READY) == 0)
		return true;
	error_set(err, "the %s is not ready", role);
	return error_hint(err, "it waits for the node's driver, so look at the log of that pod");
}

bool role_start(struct role *role, struct error *err)
{
	AUTO_FREE char *name = string_format("databake-%s.sock", role->name);

	cancel_enter(&role->scope);
	role->lock_fd = -1;
	event_say(role->process->log, REPORT_NOTICE, "started", "the %s of databake %s has started", role->name,
		  DATABAKE_VERSION);
	return socket_serve(socket_listen(role->process->health_dir, name, geteuid(), err), PROBES_AT_ONCE,
			    answer_probe, role, err) &&
	       follower_start(role->follower, err);
}

static int open_lock(const char *dir, const char *name, int flags, struct error *err)
{
	AUTO_FREE char *path = string_format("%s/" RUN_DIR "/%s.lock", dir, name);
	int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);

	if (fd < 0)
		error_errno(err, "open %s", path);
	return fd;
}

bool role_make_lock(const char *dir, const char *name, uid_t owner, struct error *err)
{
	AUTO_FD int fd = open_lock(dir, name, O_CREAT, err);

	return fd >= 0 && (fchown(fd, owner, (gid_t)-1) == 0 || error_errno(err, "give the %s its lock", name));
}

static bool lock_byte(const struct role *role, short type, off_t byte)
{
	return fcntl(role->lock_fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_start = byte, .l_len = 1 }) == 0;
}

/* The driver makes the lock files, and a mounter is of no use before it has heard from one. */
bool role_await_turn(struct role *role, struct error *err)
{
	for (; !role_is_leaving(); usleep(TURN_MICROSECONDS)) {
		bool synced = follower_is_synced(role->follower);

		if (!synced && role->follower->on_request)
			continue;
		if (role->lock_fd < 0 && (role->lock_fd = open_lock(role->process->dir, role->name, 0, err)) < 0)
			return false;
		if (lock_byte(role, F_WRLCK, ACTIVE_BYTE))
			return lock_byte(role, F_UNLCK, STANDBY_BYTE) || error_errno(err, "unlock");
		if (synced && !role->ready && lock_byte(role, F_RDLCK, STANDBY_BYTE)) {
			event_say(role->process->log, REPORT_NOTICE, "standby", "standing by until the last %s ends",
				  role->name);
			role->ready = true;
		}
	}
	return error_of_kind(err, ERROR_CANCELLED, "interrupted");
}

bool role_is_leaving(void)
{
	return cancel_root()->cancelled;
}

bool role_has_successor(const struct role *role)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = STANDBY_BYTE, .l_len = 1 };

	return fcntl(role->lock_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
