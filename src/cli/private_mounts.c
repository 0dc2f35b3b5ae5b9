#include "private_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/io/file.h"

static bool map_to_itself(const char *path, unsigned id)
{
	AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && dprintf(fd, "%u %u 1\n", id, id) > 0;
}

static bool deny_setgroups(void)
{
	AUTO_FD int fd = open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC);

	return fd >= 0 && dprintf(fd, "deny") > 0;
}

static bool enter(void)
{
	uid_t user = geteuid();
	gid_t group = getegid();

	if (unshare(CLONE_NEWNS | (user ? CLONE_NEWUSER : 0)) != 0)
		return false;
	if (user && !(deny_setgroups() && map_to_itself("/proc/self/uid_map", user) &&
		      map_to_itself("/proc/self/gid_map", group)))
		return false;
	return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

/* AppArmor lets a user namespace be made, and then refuses its use. There is no way back, so a child tries first. */
bool private_mounts_enter(struct error *err)
{
	pid_t child = fork();
	int status = 0;

	if (child == 0)
		_exit(enter() ? 0 : errno);
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	if (status)
		errno = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
	return (child > 0 && !status && enter()) || error_errno(err, "make a namespace");
}
