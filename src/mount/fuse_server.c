#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/io/file.h"
#include "fuse_calls.h"
#include "fuse_requests.h"

#define FUSE_DEVICE "/dev/fuse"
#define LISTENERS_MAX 8
/*
 * A thread that waits for a request wakes only for a signal. This one is ignored by default, so it harms nothing else.
 */
#define WAKING_SIGNAL SIGURG
#define INIT_MICROSECONDS 200
#define WAKING_MICROSECONDS 2000
/* Of protocol 7.40, which is newer than the headers and libfuse of Debian 12. */
#define NOTIFY_RESEND 7

struct fuse_server {
	struct fuse_context context;
	struct fuse_session *session;
	struct mount_point *point; /* once it is mounted, unless another process has done that */
	struct pool *workers;
	struct fuse_calls calls;
	atomic_uint worker_count, listeners; /* The listeners are those of the workers that have no request. */
	atomic_bool ended;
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

static bool add_worker(struct fuse_server *server)
{
	server->worker_count++;
	server->listeners++;
	if (pool_submit_now(server->workers, NULL))
		return true;
	server->listeners--;
	server->worker_count--;
	return false;
}

static void process(struct fuse_server *server, const struct fuse_buf *request)
{
	const struct fuse_in_header *header = request->mem;

	if (header->opcode == FUSE_INTERRUPT) {
		fuse_calls_interrupt(&server->calls, ((const struct fuse_interrupt_in *)(header + 1))->unique);
		return;
	}
	struct fuse_call *call = fuse_call_enter(&server->calls, header->unique);

	fuse_session_process_buf(server->session, request);
	fuse_call_release(call);
}

/* libfuse's own loop could neither share a budget of threads nor hand on a cancellation scope. */
static bool serve(void *context, void *item, struct error *err)
{
	struct fuse_server *server = context;
	struct fuse_buf request = { 0 };
	sigset_t waking;

	(void)item, (void)err;
	sigemptyset(&waking);
	sigaddset(&waking, WAKING_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &waking, NULL);
	while (!server->ended) {
		int size = fuse_session_receive_buf(server->session, &request);

		if (size == -EINTR)
			continue;
		if (size <= 0) {
			server->ended = true;
			break;
		}
		/* This request may block, so another thread must listen meanwhile. */
		if (!--server->listeners)
			add_worker(server);
		process(server, &request);
		unsigned listeners = server->listeners;

		while (listeners < LISTENERS_MAX &&
		       !atomic_compare_exchange_weak(&server->listeners, &listeners, listeners + 1))
			continue;
		if (listeners >= LISTENERS_MAX)
			break;
	}
	free(request.mem);
	server->worker_count--;
	return true;
}

static void on_waking_signal(int number)
{
	(void)number;
}

/*
 * libfuse 3.14 does not pass FUSE_CAP_PARALLEL_DIROPS on, so its first answer, to INIT, is mended here. Without that
 * flag the kernel lets one lookup that waits for the registry hold up all the others in its directory.
 */
static ssize_t write_answer(int fd, struct iovec *parts, int count, void *data)
{
	struct fuse_context *context = data;

	if (!context->has_answered) {
		context->has_answered = true;
		if (count == 2 && parts[1].iov_len >= FUSE_COMPAT_22_INIT_OUT_SIZE)
			((struct fuse_init_out *)parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
	}
	return writev(fd, parts, count);
}

static ssize_t read_request(int fd, void *request, size_t size, void *data)
{
	(void)data;
	return read(fd, request, size);
}

/* `options` may be NULL. */
static bool open_session(struct fuse_server *server, char *options, const char *path)
{
	char program[] = "databake", *words[] = { program, options, NULL };
	struct fuse_args arguments = FUSE_ARGS_INIT(options ? 2 : 1, words);

	server->session = fuse_session_new(&arguments, &fuse_requests, sizeof(fuse_requests), &server->context);
	fuse_opt_free_args(&arguments);
	return server->session && fuse_session_mount(server->session, path) == 0 &&
	       fuse_session_custom_io(server->session, &(struct fuse_custom_io){ write_answer, read_request },
				      fuse_session_fd(server->session)) == 0;
}

static bool mount_session(struct fuse_server *server, struct mount_point *point, struct error *err)
{
	/* Only root may open a mount to other users, unless /etc/fuse.conf says otherwise. */
	AUTO_FREE char *options = string_format("-oro,nosuid,nodev,default_permissions,subtype=databake,fsname=%s%s",
						mount_point_source(point), geteuid() ? "" : ",allow_other");

	if (!open_session(server, options, point->path)) {
		error_set(err, "FUSE could not mount at %s", point->path);
		return error_hint(err, geteuid() ? "a user needs fusermount3, from the fuse3 package"
						 : "in a container, root needs the capability SYS_ADMIN");
	}
	server->point = point;
	return mount_point_claim(point, err);
}

/* libfuse answers nothing before it has seen INIT. The kernel ignores every answer to that but the first. */
static bool resume_session(struct fuse_server *server, const struct mount_connection *connection, struct error *err)
{
	int fd = fcntl(connection->device, F_DUPFD_CLOEXEC, 0);
	AUTO_FREE char *path = string_format("/dev/fd/%d", fd);
	SCOPED(buffer) init = { 0 };
	struct fuse_out_header resend = { .len = sizeof(resend), .error = NOTIFY_RESEND };

	if (fd < 0 || !open_session(server, NULL, path)) {
		file_release(&fd);
		return error_set(err, "FUSE could not take the connection over");
	}
	buffer_add(&init, connection->init, connection->init_size);
	fuse_session_process_buf(server->session, &(struct fuse_buf){ .mem = init.data, .size = init.size });
	if (!server->context.initialized)
		return error_set(err, "FUSE has refused the kernel's first request");
	if (connection->channel >= 0 ? dup3(connection->channel, fd, O_CLOEXEC) < 0
				     : write(fd, &resend, sizeof(resend)) < 0)
		return error_errno(err, "take the FUSE connection over");
	return true;
}

static bool start_workers(struct fuse_server *server, struct error *err)
{
	if (server->point)
		server->context.warmer = warmer_start(&server->context.served, server->point->path);
	sigaction(WAKING_SIGNAL, &(struct sigaction){ .sa_handler = on_waking_signal }, NULL);
	server->workers = pool_start_within(server->context.served.threads, CACHE_THREADS, serve, server);
	if (!add_worker(server))
		return pool_finish(TAKE(server->workers), err);
	while (!server->ended && !server->context.initialized)
		usleep(INIT_MICROSECONDS);
	return !server->ended || error_set(err, "the kernel hung up on the new mount");
}

static struct fuse_server *server_new(const struct served_image *served)
{
	struct fuse_server *server = NEW(struct fuse_server);

	fuse_context_init(&server->context, served);
	pthread_mutex_init(&server->calls.lock, NULL);
	return server;
}

struct fuse_server *fuse_server_start(const struct served_image *served, struct mount_point *point, struct error *err)
{
	struct fuse_server *server = server_new(served);

	if (mount_session(server, point, err) && start_workers(server, err))
		return server;
	fuse_server_stop(server);
	return NULL;
}

struct fuse_server *fuse_server_resume(const struct served_image *served, const struct mount_connection *connection,
				       struct error *err)
{
	struct fuse_server *server = server_new(served);

	if (resume_session(server, connection, err) && start_workers(server, err))
		return server;
	fuse_server_stop(server);
	return NULL;
}

uint64_t fuse_server_failures(const struct fuse_server *server)
{
	return server->context.failures;
}

bool fuse_server_drain(struct fuse_server *server)
{
	server->ended = true;
	if (server->worker_count)
		pool_signal(server->workers, WAKING_SIGNAL);
	return !server->worker_count && fuse_calls_are_answered(&server->calls);
}

bool fuse_server_running(const struct fuse_server *server)
{
	/* Another namespace, such as a container's, may have a copy of the mount, which keeps the kernel from hanging
	 * up. */
	return !server->ended && (!server->point || clock_seconds() > server->context.unmounting_until ||
				  mount_point_is_mounted(server->point));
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
	if (server->context.warmer)
		warmer_stop(server->context.warmer);
	while (!fuse_server_drain(server))
		usleep(WAKING_MICROSECONDS);
	if (server->workers)
		pool_finish(server->workers, &(struct error){ 0 });
	fuse_context_release(&server->context);
	if (server->point && may_unmount(server))
		fuse_session_unmount(server->session);
	if (server->context.warmer)
		warmer_close(server->context.warmer);
	if (server->session)
		fuse_session_destroy(server->session);
	pthread_mutex_destroy(&server->calls.lock);
	free(server);
}
