/* The life of a driver: it stands by, takes the mounts over, serves the kubelet, and watches the mounter. */
#include "driver.h"

#include <sys/stat.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "sockets.h"

#define KUBELET_SOCKET NODE_DRIVER_NAME "-reg.sock"
#define PEERS_AT_ONCE 16
#define CALLS_AT_ONCE 2048
#define PROVIDER_SECONDS 20
#define TICK_MICROSECONDS 50000
#define SWEEP_SECONDS 1.0
/* For the reply to the last call. The kubelet would never finish a pod whose unpublish had failed. */
#define REPLY_SECONDS 1.0

/* Other users of the node must not see the pods' data. */
static bool make_dirs(const struct driver *self, struct error *err)
{
	const struct {
		const char *name;
		mode_t mode;
		uid_t owner;
	} dirs[] = { { RUN_DIR, 0711 },
		     { CACHE_DIR, 0700, self->options->mounter_uid },
		     { MOUNTS_DIR, 0700 },
		     { VOLUMES_DIR, 0700 },
		     { WRITABLE_DIR, 0700 } };

	if (!file_make_dirs(self->process->dir, 0755, err))
		return false;
	for (size_t i = 0; i < COUNT_OF(dirs); i++) {
		AUTO_FREE char *path = string_format("%s/%s", self->process->dir, dirs[i].name);

		if (!file_make_dirs(path, 0700, err))
			return false;
		if (chown(path, dirs[i].owner, (gid_t)-1) != 0 || chmod(path, dirs[i].mode) != 0)
			return error_errno(err, "set up %s", path) || error_hint(err, "the driver runs as root");
	}
	return role_make_lock(self->process->dir, "driver", 0, err) &&
	       role_make_lock(self->process->dir, "mounter", self->options->mounter_uid, err);
}

/* A cluster's nodes may differ, and not all need have providers. */
static bool open_providers(struct driver *self, struct error *err)
{
	const struct driver_options *options = self->options;

	if (!options->provider_config)
		return true;
	self->providers = kubelet_providers_open(
		&(struct kubelet_provider_options){ options->provider_config, options->provider_dir, options->host_root,
						    self->process->environment, &self->process->log->report,
						    PROVIDER_SECONDS },
		err);
	if (!self->providers && err->kind == ERROR_MISSING)
		event_say(self->process->log, REPORT_WARNING, "no-providers", "%s", err->message);
	return self->providers || err->kind == ERROR_MISSING;
}

static bool take_over(struct driver *self, struct error *err)
{
	struct mount_list *held = &self->follower.mounts;

	follower_stop(&self->follower);
	pthread_mutex_lock(&self->lock);
	for (; held->count; mount_list_remove(held, held->items))
		mounts_adopt(self, held->items);
	self->mounter_changed_at = clock_seconds();
	bool loaded = volumes_load(self, err);

	pthread_mutex_unlock(&self->lock);
	return loaded;
}

static void serve_kubelet(void *context, int fd)
{
	grpc_serve(fd, csi_methods, context);
}

static bool start_serving(struct driver *self, struct error *err)
{
	const struct driver_options *options = self->options;
	AUTO_FREE char *run = string_format("%s/" RUN_DIR, self->process->dir);
	AUTO_FREE char *plugins = string_format("%s/plugins_registry", options->kubelet_dir);

	self->service = (struct csi_service){ .node_name = options->node_name,
					      .kubelet_dir = options->kubelet_dir,
					      .endpoint = string_format("%s/" KUBELET_SOCKET, plugins),
					      .log = self->process->log,
					      .publish = driver_publish,
					      .unpublish = driver_unpublish,
					      .context = self };
	if (!socket_serve(socket_listen(run, DRIVER_SOCKET, options->mounter_uid, err), PEERS_AT_ONCE, peers_serve,
			  self, err))
		return false;
	if (!socket_serve(socket_listen(plugins, KUBELET_SOCKET, 0, err), CALLS_AT_ONCE, serve_kubelet, &self->service,
			  err))
		return error_hint(err, "set the chart's kubeletDir to the kubelet's --root-dir");
	self->role.ready = true;
	event_say(self->process->log, REPORT_NOTICE, "active", "serving the kubelet");
	return true;
}

/* A connection that nobody serves would block its readers for ever. */
static void check_mounter(struct driver *self)
{
	unsigned timeout = self->options->successor_timeout;

	if (!self->mounts.count || peers_have_mounter(self) || clock_seconds() < self->mounter_changed_at + timeout)
		return;
	event_say(self->process->log, REPORT_WARNING, "aborted",
		  "no mounter has come for %u s, so the reads of all volumes now fail", timeout);
	while (self->mounts.count)
		mounts_end(self, self->mounts.items);
}

/* Removing what a pod has written can take long, so this has a thread of its own. */
static void *keep_sweeping(void *argument)
{
	struct driver *self = argument;

	while (cancel_sleep(SWEEP_SECONDS, &(struct error){ 0 })) {
		volumes_clear_orphans(self);
		pthread_mutex_lock(&self->lock);
		mounts_end_unused(self);
		if (peers_are_settled(self))
			mounts_clear_unknown(self);
		pthread_mutex_unlock(&self->lock);
	}
	return NULL;
}

static bool may_end(struct driver *self)
{
	if (!role_is_leaving())
		return false;
	if (role_has_successor(&self->role))
		return true;
	if (!json_object_size(self->volumes) && !json_object_size(self->busy_volumes) &&
	    clock_seconds() > self->last_call_at + REPLY_SECONDS) {
		mounts_end_unused(self);
		mounts_clear_unknown(self);
		unlink(self->service.endpoint);
		return true;
	}
	if (!self->leaving)
		event_say(self->process->log, REPORT_NOTICE, "lingering",
			  "going on until a successor or the last volume");
	self->leaving = true;
	return false;
}

bool node_run_driver(const struct node_process *process, const struct driver_options *options, struct error *err)
{
	static struct driver self = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
	pthread_t sweeper;

	self.process = self.follower.process = process;
	self.options = options;
	self.role = (struct role){ "driver", process, &self.follower, &self.lock };
	self.volumes = json_object();
	self.busy_volumes = json_object();
	if (!make_dirs(&self, err) || !role_start(&self.role, err) || !open_providers(&self, err))
		return false;
	if (!role_await_turn(&self.role, err))
		return err->kind == ERROR_CANCELLED;
	if (!take_over(&self, err) || !start_serving(&self, err) || !thread_start(&sweeper, keep_sweeping, &self, err))
		return false;
	/* It ends with the lock held, so that nothing changes which a successor would not hear of. */
	for (pthread_mutex_lock(&self.lock); !may_end(&self); pthread_mutex_lock(&self.lock)) {
		check_mounter(&self);
		pthread_mutex_unlock(&self.lock);
		usleep(TICK_MICROSECONDS);
	}
	return true;
}
