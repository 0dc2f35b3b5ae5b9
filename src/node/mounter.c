/* The life of a mounter: it stands by, and then serves whichever mounts the driver has. */
#include "mounter.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/layer/node.h"
#include "sockets.h"

#define RESOLVERS 1024
#define CLOSERS 8
/* Of an image that is pulled whole: about two million files. */
#define NAMES_LIMIT (256 * MiB)
#define SCRAPES_AT_ONCE 8
#define TICK_SECONDS 0.05
#define DRAIN_SECONDS 10
#define DRAIN_MICROSECONDS 2000
/* The kubelet evicts pods below 10% of free disk, and removes images below 15%. */
#define SPARED_DISK_FRACTION 5
#define DIR_BYTES_MIN_FRACTION 64

static void on_request(void *context, struct message *request)
{
	struct mounter *self = context;
	struct message *item = NEW(struct message);
	struct error err = { 0 };

	*item = message_take(request);
	if (pool_submit_now(self->resolvers, item))
		return;
	error_of_kind(&err, ERROR_TRANSIENT, "too many volumes of this node are waiting for their registries");
	resolve_refuse(self, item, &err);
	message_release(item);
	free(item);
}

/* Half of what is free beyond a fifth of the disk, counting what the cache holds as free. */
static uint64_t default_size(const char *dir)
{
	struct cache_usage usage = { 0 };
	struct statvfs disk = { 0 };

	cache_measure(dir, &usage, &(struct error){ 0 });
	statvfs(dir, &disk);
	uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize + usage.used_bytes;
	uint64_t spared = (uint64_t)disk.f_blocks * disk.f_frsize / SPARED_DISK_FRACTION;

	return MAX((available - MIN(available, spared)) / 2, CACHE_SIZE_MIN);
}

/* Not before it is active, as the last mounter's size would bind this one's. */
static bool open_cache(struct mounter *self, struct error *err)
{
	AUTO_FREE char *dir = string_format("%s/" CACHE_DIR, self->process->dir);
	uint64_t size = self->options->cache_size ? self->options->cache_size : default_size(dir);

	if (!(self->cache = mount_cache_open(&(struct cache_options){ dir, size, &self->process->log->report }, err)))
		return false;
	struct budget *dir_bytes = &cache_resources(self->cache)->dir_bytes;

	/* A hostile image can take all that is shared, which must leave room for what the others are sure of. */
	dir_bytes->limit /= 2;
	dir_bytes->minimum = dir_bytes->limit / DIR_BYTES_MIN_FRACTION;
	/* The mounts that are waiting can do without a disk. */
	if (!cache_prepare_disk(self->cache, err))
		event_error(self->process->log, "cache-failed", err);
	return true;
}

static void start_metrics(struct mounter *self)
{
	const char *address = self->options->metrics_address;
	struct error err = { 0 };

	if (address && !socket_serve(socket_listen_tcp(address, &err), SCRAPES_AT_ONCE, metrics_serve, self, &err))
		event_error(self->process->log, "metrics-failed", &err);
}

static struct served *find_served(const struct mounter *self, const char *id)
{
	struct served *served = self->served;

	while (served && !field_is(served->record.body, "id", id))
		served = served->next;
	return served;
}

static bool close_served(void *context, void *item, struct error *err)
{
	(void)context, (void)err;
	served_close(item);
	return true;
}

/* Needs both locks. */
static void follow_changes(struct mounter *self)
{
	for (struct served **link = &self->served, *served; (served = *link);) {
		const struct message *mount =
			mount_list_find(&self->follower.mounts, text_field(served->record.body, "id"));

		if (mount) {
			if (mount->body != served->record.body)
				served_update(served, json_incref(mount->body));
			link = &served->next;
			continue;
		}
		*link = served->next;
		metrics_keep(self, served);
		if (!pool_submit(self->closers, served))
			served_close(served);
	}
}

/* Gives a mount that is not yet served, or else waits a little. The body of the copy is NULL if there is none. */
static bool next_mount(struct mounter *self, struct message *copy, struct error *err)
{
	struct follower *follower = &self->follower;
	bool copied = true;

	pthread_mutex_lock(&follower->lock);
	pthread_mutex_lock(&self->lock);
	follow_changes(self);
	whole_pulls_expire(self);
	pthread_mutex_unlock(&self->lock);
	for (size_t i = 0; i < follower->mounts.count && !copy->body; i++)
		if (!find_served(self, text_field(follower->mounts.items[i].body, "id")))
			copied = message_copy(copy, &follower->mounts.items[i], err);
	if (!copy->body)
		clock_wait(&follower->changed, &follower->lock, TICK_SECONDS);
	pthread_mutex_unlock(&follower->lock);
	return copied;
}

/* True if it had nothing to do. */
static bool serve_next(struct mounter *self)
{
	SCOPED(message) mount = message_of(NULL);
	struct error err = { 0 };
	bool copied = next_mount(self, &mount, &err);

	if (!mount.body)
		return true;
	AUTO_FREE char *id = string_copy(text_field(mount.body, "id"));
	struct served *served = copied ? served_open(self, &mount, &err) : NULL;

	if (!served) {
		event_error(self->process->log, "mount-failed", &err);
		follower_give_up(&self->follower, id);
		return false;
	}
	pthread_mutex_lock(&self->lock);
	served->next = self->served;
	self->served = served;
	pthread_mutex_unlock(&self->lock);
	return false;
}

/* A kernel before 6.9 cannot send a request again, so those that have been taken are answered first. */
static void drain(const struct mounter *self)
{
	double deadline = clock_seconds() + DRAIN_SECONDS;

	for (bool busy = true; busy && clock_seconds() < deadline; usleep(DRAIN_MICROSECONDS)) {
		busy = false;
		for (const struct served *served = self->served; served; served = served->next)
			busy |= served->connection.channel >= 0 && !mount_drain(served->mount);
	}
}

bool node_run_mounter(const struct node_process *process, const struct mounter_options *options,
		      struct http_client *http, struct error *err)
{
	static struct mounter self = { .threads = { RESOLVERS + CLOSERS, CLOSERS },
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .changed = PTHREAD_COND_INITIALIZER };
	bool lingers = false;

	node_names_limit = NAMES_LIMIT;
	self.process = process;
	self.options = options;
	self.http = http;
	self.follower = (struct follower){ process, on_request, &self };
	self.role = (struct role){ "mounter", process, &self.follower, &self.lock };
	self.resolvers = pool_start_within(&self.threads, RESOLVERS, resolve_and_answer, &self);
	self.closers = pool_start_within(&self.threads, CLOSERS, close_served, NULL);
	self.resolving = json_object();
	self.ended_counts = json_object();
	if (!public_keys_load(&self.keys, &options->keys, err) || !role_start(&self.role, err))
		return false;
	if (!role_await_turn(&self.role, err))
		return err->kind == ERROR_CANCELLED;
	if (!open_cache(&self, err))
		return false;
	start_metrics(&self);
	follower_activate(&self.follower);
	self.role.ready = true;
	event_say(process->log, REPORT_NOTICE, "active", "serving mounts, with a cache of %s",
		  text_of_size(cache_size(self.cache)).text);
	for (;;) {
		if (!serve_next(&self) || !role_is_leaving())
			continue;
		if (!self.served || role_has_successor(&self.role))
			break;
		if (!lingers)
			event_say(process->log, REPORT_NOTICE, "lingering",
				  "going on until a successor or the last volume");
		lingers = true;
	}
	drain(&self);
	return true;
}
