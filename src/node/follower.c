#include "follower.h"

#include <sys/socket.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "sockets.h"

#define RECONNECT_MICROSECONDS 50000
#define SEND_SECONDS 5

static void say_hello(struct follower *self)
{
	for (size_t i = 0; i < self->mounts.count; i++) {
		struct message offer = self->mounts.items[i];

		offer.fds[FD_CHANNEL] = -1;
		message_send(self->socket, &offer);
	}
	message_send_body(self->socket, json_pack("{s:s, s:b}", "type", "hello", "mounter", self->on_request != NULL));
	if (self->active)
		message_send_body(self->socket, json_pack("{s:s}", "type", "active"));
}

/* A mount that is known keeps its descriptors, as they may be in use. */
static void hold(struct follower *self, struct message *message)
{
	struct message *known = mount_list_find(&self->mounts, text_field(message->body, "id"));

	if (!known) {
		LIST_PUSH(&self->mounts, message_take(message));
		return;
	}
	json_decref(known->body);
	known->body = TAKE(message->body);
}

static void keep_only(struct follower *self, const json_t *ids)
{
	for (size_t i = self->mounts.count; i-- > 0;)
		if (!json_object_get(ids, text_field(self->mounts.items[i].body, "id")))
			mount_list_remove(&self->mounts, &self->mounts.items[i]);
	self->synced = true;
}

static void follow(struct follower *self, int socket)
{
	SCOPED(message) message = message_of(NULL);

	while (message_receive(socket, &message)) {
		if (field_is(message.body, "type", "resolve") && self->on_request) {
			self->on_request(self->context, &message);
			continue;
		}
		pthread_mutex_lock(&self->lock);
		if (field_is(message.body, "type", "mount"))
			hold(self, &message);
		else if (field_is(message.body, "type", "list"))
			keep_only(self, json_object_get(message.body, "ids"));
		pthread_cond_broadcast(&self->changed);
		pthread_mutex_unlock(&self->lock);
	}
}

/* False once the follower is stopping. */
static bool use_socket(struct follower *self, int socket)
{
	pthread_mutex_lock(&self->lock);
	bool goes_on = !self->stopping;

	self->socket = socket;
	if (goes_on && socket >= 0) {
		socket_set_timeout(socket, SO_SNDTIMEO, SEND_SECONDS);
		say_hello(self);
	}
	pthread_mutex_unlock(&self->lock);
	return goes_on;
}

static void *keep_following(void *argument)
{
	struct follower *self = argument;
	AUTO_FREE char *dir = string_format("%s/" RUN_DIR, self->process->dir);

	for (bool goes_on = true; goes_on;) {
		AUTO_FD int socket = socket_connect(dir, DRIVER_SOCKET, &(struct error){ 0 });

		if (socket >= 0 && use_socket(self, socket))
			follow(self, socket);
		goes_on = use_socket(self, -1);
		if (goes_on)
			usleep(RECONNECT_MICROSECONDS);
	}
	return NULL;
}

bool follower_start(struct follower *follower, struct error *err)
{
	follower->socket = -1;
	pthread_mutex_init(&follower->lock, NULL);
	pthread_cond_init(&follower->changed, NULL);
	return thread_start(&follower->thread, keep_following, follower, err);
}

void follower_stop(struct follower *follower)
{
	pthread_mutex_lock(&follower->lock);
	follower->stopping = true;
	pthread_mutex_unlock(&follower->lock);
	pthread_join(follower->thread, NULL);
}

bool follower_is_synced(struct follower *follower)
{
	pthread_mutex_lock(&follower->lock);
	bool synced = follower->synced;

	pthread_mutex_unlock(&follower->lock);
	return synced;
}

void follower_activate(struct follower *follower)
{
	pthread_mutex_lock(&follower->lock);
	follower->active = true;
	message_send_body(follower->socket, json_pack("{s:s}", "type", "active"));
	pthread_mutex_unlock(&follower->lock);
}

void follower_send(struct follower *follower, const struct message *message)
{
	pthread_mutex_lock(&follower->lock);
	message_send(follower->socket, message);
	pthread_mutex_unlock(&follower->lock);
}

void follower_give_up(struct follower *follower, const char *id)
{
	pthread_mutex_lock(&follower->lock);
	struct message *mount = mount_list_find(&follower->mounts, id);

	message_send_body(follower->socket, json_pack("{s:s, s:s}", "type", "failed", "id", id));
	if (mount)
		mount_list_remove(&follower->mounts, mount);
	pthread_mutex_unlock(&follower->lock);
}
