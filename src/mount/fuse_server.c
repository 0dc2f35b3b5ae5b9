#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "fuse_requests.h"

#define FUSE_DEVICE "/dev/fuse"
#define IDLE_THREAD_LIMIT 64
/* libfuse's loop sleeps until a signal interrupts it. This one is ignored by default, so it harms nothing else. */
#define WAKING_SIGNAL SIGURG
#define GREETING_MICROSECONDS 200
#define WAKING_MICROSECONDS 2000

struct fuse_server {
	struct fuse_context context;
	struct fuse_session *session;
	struct mount_point *point; /* once it is mounted */
	pthread_t loop;
	bool started;
	atomic_bool running;
};

bool fuse_server_possible(struct error *err)
{
	AUTO_FD int device = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);

	if (device >= 0)
		return true;
	error_errno(err, "FUSE is not available: open " FUSE_DEVICE);
	if (err->errnum == EACCES)
		return error_hint(
			err,
			"ask for the mode 0666 on it, as the fuse3 package sets, or use `databake pull --extract`");
	return error_hint(err, "run `modprobe fuse`; a container needs `--device " FUSE_DEVICE " --cap-add SYS_ADMIN`");
}

static void *run_loop(void *argument)
{
	struct fuse_server *server = argument;
	struct fuse_loop_config *config = memory_checked(fuse_loop_cfg_create());

	fuse_loop_cfg_set_max_threads(config, FUSE_THREAD_LIMIT);
	fuse_loop_cfg_set_idle_threads(config, IDLE_THREAD_LIMIT);
	fuse_session_loop_mt(server->session, config);
	fuse_loop_cfg_destroy(config);
	server->running = false;
	return NULL;
}

static void on_waking_signal(int number)
{
	(void)number;
}

static bool mount_session(struct fuse_server *server, struct mount_point *point, struct error *err)
{
	/* Only root may open a mount to other users, unless /etc/fuse.conf says otherwise. */
	AUTO_FREE char *options = string_format("-oro,nosuid,nodev,default_permissions,subtype=databake,fsname=%s%s",
						mount_point_source(point), geteuid() ? "" : ",allow_other");
	char program[] = "databake", *words[] = { program, options, NULL };
	struct fuse_args arguments = FUSE_ARGS_INIT(2, words);

	server->session = fuse_session_new(&arguments, &fuse_requests, sizeof(fuse_requests), &server->context);
	fuse_opt_free_args(&arguments);
	if (!server->session || fuse_session_mount(server->session, point->path) != 0) {
		error_set(err, "FUSE could not mount at %s", point->path);
		return error_hint(err, geteuid() ? "a user needs fusermount3, from the fuse3 package"
						 : "in a container, root needs the capability SYS_ADMIN");
	}
	server->point = point;
	return mount_point_claim(point, err);
}

static bool start_loop(struct fuse_server *server, struct error *err)
{
	server->context.warmer = warmer_start(&server->context.served, server->point->path);
	sigaction(WAKING_SIGNAL, &(struct sigaction){ .sa_handler = on_waking_signal }, NULL);
	server->running = true;
	errno = pthread_create(&server->loop, NULL, run_loop, server);
	server->running = server->started = errno == 0;
	if (!server->started)
		return error_errno(err, "start a thread");
	while (server->running && !server->context.greeted)
		usleep(GREETING_MICROSECONDS);
	return server->running || error_set(err, "the kernel hung up on the new mount at %s", server->point->path);
}

struct fuse_server *fuse_server_start(const struct served_image *served, struct mount_point *point, struct error *err)
{
	struct fuse_server *server = NEW(struct fuse_server);

	server->context.served = *served;
	pthread_mutex_init(&server->context.lock, NULL);
	if (mount_session(server, point, err) && start_loop(server, err))
		return server;
	fuse_server_stop(server);
	return NULL;
}

bool fuse_server_running(const struct fuse_server *server)
{
	return server->running;
}

/*
 * libfuse unmounts whatever is at the path, unless the kernel has hung up. Where only another namespace still has our
 * mount, that would be someone else's.
 */
static bool may_unmount(const struct fuse_server *server)
{
	struct pollfd device = { .fd = fuse_session_fd(server->session) };

	return (poll(&device, 1, 0) == 1 && device.revents & POLLERR) || mount_point_is_mounted(server->point);
}

void fuse_server_stop(struct fuse_server *server)
{
	cancel_request();
	if (server->context.warmer)
		warmer_stop(server->context.warmer);
	while (server->running) {
		fuse_session_exit(server->session);
		pthread_kill(server->loop, WAKING_SIGNAL);
		usleep(WAKING_MICROSECONDS);
	}
	if (server->started)
		pthread_join(server->loop, NULL);
	if (server->point && may_unmount(server))
		fuse_session_unmount(server->session);
	if (server->context.warmer)
		warmer_close(server->context.warmer);
	if (server->session)
		fuse_session_destroy(server->session);
	pthread_mutex_destroy(&server->context.lock);
	free(server);
}
