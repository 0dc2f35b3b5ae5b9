/*
 * Whichever process is killed, another clears up:
 *
 *   front ── keeper ─┬─ server     mounts, and ends when it is told to
 *                    └─ command
 *
 * The front is the process that the user started, and passes signals on. The keeper holds the namespace and waits for
 * the command. Both adopt orphans. The keeper and the server block signals, because Slurm and terminals send them to
 * all processes at once, and the command needs its files until it has ended.
 */
#include "mount_command.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/scratch.h"
#include "databake/mount/writable_mount.h"
#include "descendants.h"
#include "frame.h"
#include "private_mounts.h"

#define FIRST_WORD 2
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define LEFTOVER_GRACE_SECONDS 2
#define SERVER_EXIT_SECONDS 60
#define POLL_MICROSECONDS 5000

/* It lies in memory that the processes share. A process's number is 0 before it starts and after it is reaped. */
struct job {
	_Atomic pid_t keeper, server, command;
	atomic_int early_signal; /* one that came while there was no command */
	bool mounted, server_failed;
	bool finished; /* the keeper has cleared up, and has set the next three */
	bool ok;
	int status; /* the command's, as from wait() */
	struct error err;
	background_task *task;
	sigset_t first_mask;
};

/* A signal handler and a background task take no argument. */
static struct job *job;

static const int passed_on[] = {
	SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGURG, SIGXCPU
};

static void pass_on(int number, siginfo_t *origin, void *context)
{
	pid_t command = job->command, keeper = job->keeper;
	bool stops = number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
	/* A terminal sends these to the command too. */
	bool typed = origin->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT || number == SIGWINCH);
	int saved = errno;

	(void)context;
	if (command && !typed)
		kill(command, number);
	if (!command && keeper && stops) {
		job->early_signal = number;
		kill(keeper, CANCEL_SIGNAL);
	}
	errno = saved;
}

/* One that is ignored, as under nohup, stays so. */
static void handle_signals(const struct sigaction *action)
{
	struct sigaction before;

	for (size_t i = 0; i < COUNT_OF(passed_on); i++)
		if (sigaction(passed_on[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(passed_on[i], action, NULL);
}

static void end_with_parent(pid_t parent, int number)
{
	prctl(PR_SET_PDEATHSIG, number);
	if (getppid() != parent)
		raise(number);
}

static bool serve(struct invocation *invocation, struct background *background, struct error *err)
{
	job->server = getpid();
	end_with_parent(job->keeper, CANCEL_SIGNAL);
	return job->task(invocation, background, err);
}

static _Noreturn void become_command(struct invocation *invocation)
{
	AUTO_FREE char *here = getcwd(NULL, 0);

	job->command = getpid();
	end_with_parent(job->keeper, SIGKILL);
	handle_signals(&(struct sigaction){ .sa_handler = SIG_DFL });
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	sigprocmask(SIG_SETMASK, &job->first_mask, NULL);
	/* The mount may have covered the current directory. */
	if (here && chdir(here) != 0)
		errno = 0;
	strings_add(&invocation->operands, NULL);
	execvp(invocation->operands.items[FIRST_WORD], invocation->operands.items + FIRST_WORD);
	job->ok = error_errno(&job->err, "run %s", invocation->operands.items[FIRST_WORD]);
	_exit(job->err.errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static void note_server_end(int status)
{
	job->server = 0;
	job->server_failed = status != 0;
}

/* True if the command has ended by itself. The caller blocks SIGCHLD and CANCEL_SIGNAL, and gives those two. */
static bool await_command(pid_t command, const sigset_t *events)
{
	int status;

	do {
		for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
			if (ended == job->server)
				note_server_end(status);
			if (ended == command) {
				job->command = 0;
				job->status = status;
				return true;
			}
		}
	} while (!job->server_failed && sigwaitinfo(events, NULL) != CANCEL_SIGNAL);
	job->command = 0;
	return false;
}

static bool run_command(struct invocation *invocation)
{
	sigset_t events;

	sigemptyset(&events);
	sigaddset(&events, SIGCHLD);
	sigaddset(&events, CANCEL_SIGNAL);
	sigprocmask(SIG_BLOCK, &events, NULL);
	if (!cancel_check(&job->err))
		return job->ok = false;
	pid_t command = fork();

	if (command == 0)
		become_command(invocation);
	if (command < 0)
		return job->ok = error_errno(&job->err, "start a process");
	if (await_command(command, &events))
		return true;
	return job->ok = error_set(&job->err, "the mount's process has ended, so the command was killed");
}

static void stop_server(void)
{
	double deadline = clock_seconds() + SERVER_EXIT_SECONDS;
	int status = 0;

	if (!job->server)
		return;
	for (bool told = false; waitpid(job->server, &status, WNOHANG) == 0; told = true) {
		if (!told || clock_seconds() > deadline)
			kill(job->server, told ? SIGKILL : CANCEL_SIGNAL);
		usleep(POLL_MICROSECONDS);
	}
	note_server_end(status);
}

/* The mount goes last, but a process that waits for it can end only then. */
static void clear_up(const struct invocation *invocation, struct processes *spared, double grace)
{
	AUTO(scratch) *scratch = scratch_open_default(invocation->environment);

	LIST_PUSH(spared, job->server);
	descendants_end(spared, grace);
	spared->count--;
	stop_server();
	descendants_end(spared, 0);
	if (!job->mounted || !job->server_failed)
		return;
	cancel_begin_grace();
	mount_remove(invocation->operands.items[1], invocation->environment, NULL, &(struct error){ 0 });
	cancel_end_grace();
	writable_sweep(scratch_dir(scratch));
}

static _Noreturn void keep(struct invocation *invocation, pid_t front)
{
	SCOPED(processes) spared = { 0 };
	sigset_t cancelling;
	struct error refusal;

	job->keeper = getpid();
	if (!private_mounts_enter(&refusal))
		report_detail(invocation->report, "other processes will see the mount too: %s", refusal.message);
	descendants_adopt();
	background_catch_cancel_signal();
	sigemptyset(&cancelling);
	sigaddset(&cancelling, CANCEL_SIGNAL);
	sigprocmask(SIG_UNBLOCK, &cancelling, NULL);
	end_with_parent(front, CANCEL_SIGNAL);
	job->ok = job->mounted = background_run(invocation, serve, &job->err);
	if (!job->mounted)
		job->server = 0;
	clear_up(invocation, &spared, job->mounted && run_command(invocation) ? LEFTOVER_GRACE_SECONDS : 0);
	job->finished = true;
	_exit(EXIT_DONE);
}

/* A shell or a scheduler tells a death by a signal from an exit. A core dump would be ours, not the command's. */
static void die_of(int number)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(number, SIG_DFL);
	raise(number);
}

static bool conclude(struct invocation *invocation, struct error *err)
{
	int status = job->status;

	*err = job->err;
	if (!job->finished)
		return error_set(err, "a process of the mount was killed, and so was the command");
	if (!job->ok && !status && job->early_signal)
		die_of(job->early_signal);
	if (WIFSIGNALED(status))
		die_of(WTERMSIG(status));
	invocation->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return job->ok;
}

bool run_with_mount(struct invocation *invocation, background_task *task, struct error *err)
{
	SCOPED(processes) inherited = { 0 };
	pid_t front = getpid();
	sigset_t blocked;

	job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (job == MAP_FAILED)
		return error_errno(err, "share memory");
	job->task = task;
	console_stop_ticking(invocation->report);
	/* A shell that has become this process by `exec` may have left it children. */
	descendants_list_children(&inherited);
	descendants_adopt();
	signal(SIGCHLD, SIG_DFL);
	sigfillset(&blocked);
	sigprocmask(SIG_BLOCK, &blocked, &job->first_mask);
	handle_signals(&(struct sigaction){ .sa_sigaction = pass_on, .sa_flags = SA_SIGINFO });
	pid_t keeper = fork();

	if (keeper == 0)
		keep(invocation, front);
	if (keeper < 0)
		error_errno(err, "start a process");
	job->keeper = MAX(keeper, 0);
	sigprocmask(SIG_SETMASK, &job->first_mask, NULL);
	if (keeper < 0)
		return false;
	while (waitpid(keeper, NULL, 0) < 0 && errno == EINTR)
		continue;
	job->keeper = job->command = 0;
	if (!job->finished)
		clear_up(invocation, &inherited, 0);
	return conclude(invocation, err);
}
