/* fuse-overlayfs, for where the kernel's overlayfs refuses the user or the layer's filesystem. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "mount_point.h"
#include "writable.h"

#define PROGRAM "fuse-overlayfs"
#define POLL_MICROSECONDS 5000
#define START_SECONDS 60
#define EXIT_SECONDS 2
#define COMPLAINT_LIMIT 1024

/* In a user namespace it must mount by itself, as fusermount3 has no privilege there. Elsewhere this fails. */
static void hand_on_right_to_mount(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) != 0)
		return;
	sets[0].inheritable |= 1U << CAP_SYS_ADMIN;
	if (syscall(SYS_capset, &header, sets) == 0)
		prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0);
}

/*
 * child_start() cannot tie a program's life to ours. Signals stay blocked, as Slurm sends them to every process of a
 * job, and the job still needs its files while it handles them.
 */
static _Noreturn void become_program(const char *const *arguments, const int *dirs, int complaints, pid_t parent,
				     const struct environment *environment)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setsid();
	hand_on_right_to_mount();
	file_silence(STDIN_FILENO);
	dup2(complaints, STDOUT_FILENO);
	dup2(complaints, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
	if (getppid() == parent && chdir("/") == 0 && fcntl(dirs[0], F_SETFD, 0) == 0 &&
	    fcntl(dirs[1], F_SETFD, 0) == 0)
		execvpe(PROGRAM, (char *const *)arguments, environment_variables(environment));
	for (;;)
		kill(getpid(), SIGKILL);
}

static bool explain_exit(int complaints, struct error *err)
{
	char text[COMPLAINT_LIMIT] = "";

	if (pread(complaints, text, sizeof(text) - 1, 0) > 0)
		return error_set(err, PROGRAM " failed: %s", text_trim(text));
	error_set(err, PROGRAM " could not be run");
	return error_hint(err, "install the package " PROGRAM);
}

static bool await_mount(pid_t process, const char *dir, int complaints, struct error *err)
{
	double deadline = clock_seconds() + START_SECONDS;
	struct mount_row row;

	while (mount_table_find(MOUNT_TABLE, dir, &row, err) && cancel_check(err)) {
		if (row.ours && row.writable)
			return true;
		if (waitpid(process, NULL, WNOHANG) != 0)
			return explain_exit(complaints, err);
		if (clock_seconds() > deadline) {
			error_set(err, PROGRAM " has mounted nothing after %d seconds", START_SECONDS);
			break;
		}
		usleep(POLL_MICROSECONDS);
	}
	writable_end_fuse(process);
	return false;
}

pid_t writable_mount_fuse(const struct writable_options *options, const struct environment *environment,
			  struct error *err)
{
	if (!writable_make_dirs(options, err))
		return 0;
	/* Its options have no way to quote a path. */
	AUTO_FD int lower = open(options->lower, O_PATH | O_CLOEXEC);
	AUTO_FD int layer = open(options->layer, O_PATH | O_CLOEXEC);
	AUTO_FD int complaints = memfd_create(PROGRAM, MFD_CLOEXEC);
	AUTO_FREE char *text = string_format("lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d/" LAYER_UPPER
					     ",workdir=/proc/self/fd/%d/" LAYER_WORK ",nosuid,nodev",
					     lower, layer, layer);
	/* It ignores the option fsname, and libfuse then names the mount after the program. */
	const char *const arguments[] = { options->source, "-f", "-o", text, options->dir, NULL };
	pid_t parent = getpid(), process = lower < 0 || layer < 0 || complaints < 0 ? -1 : fork();

	if (process == 0)
		become_program(arguments, (int[]){ lower, layer }, complaints, parent, environment);
	if (process < 0)
		return error_errno(err, "start " PROGRAM);
	return await_mount(process, options->dir, complaints, err) ? process : 0;
}

void writable_end_fuse(pid_t process)
{
	for (double deadline = clock_seconds() + EXIT_SECONDS; waitpid(process, NULL, WNOHANG) == 0;
	     usleep(POLL_MICROSECONDS))
		if (clock_seconds() > deadline)
			kill(process, SIGKILL);
}
