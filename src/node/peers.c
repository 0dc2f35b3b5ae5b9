/* The driver's side of the protocol with its followers. */
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "databake/io/file.h"
#include "driver.h"
#include "sockets.h"

#define SEND_SECONDS 5
#define MOUNTER_SECONDS 15.0
/* The kubelet gives a call two minutes. */
#define ANSWER_SECONDS 85.0
#define SETTLING_SECONDS 2.0

struct peer {
	struct peer *next;
	int socket;
	bool greeted, mounter, active;
};

struct pending_call {
	struct pending_call *next;
	json_int_t number;
	const struct peer *peer; /* NULL once that has gone */
	struct message *answer;
};

static struct peer *active_mounter(const struct driver *driver)
{
	struct peer *peer = driver->peers;

	while (peer && !peer->active)
		peer = peer->next;
	return peer;
}

bool peers_have_mounter(const struct driver *driver)
{
	return active_mounter(driver) != NULL;
}

bool peers_are_settled(const struct driver *driver)
{
	return active_mounter(driver) && clock_seconds() > driver->mounter_changed_at + SETTLING_SECONDS;
}

/* A follower that cannot be told is cut off. It then connects again, and is told everything. */
static void send_mount(const struct peer *peer, const struct message *mount)
{
	bool needs_channel = peer->mounter && !json_is_true(json_object_get(mount->body, "resend"));
	AUTO_FD int channel = needs_channel ? open("/dev/fuse", O_RDWR | O_CLOEXEC) : -1;
	struct message sent = *mount;

	sent.fds[FD_CHANNEL] = channel;
	if (needs_channel && ioctl(channel, FUSE_DEV_IOC_CLONE, &(uint32_t){ (uint32_t)mount->fds[FD_DEVICE] }) != 0)
		shutdown(peer->socket, SHUT_RDWR);
	message_send(peer->socket, &sent);
}

static void send_list(const struct driver *driver, const struct peer *peer)
{
	json_t *ids = json_object();

	for (size_t i = 0; i < driver->mounts.count; i++)
		json_object_set_new(ids, text_field(driver->mounts.items[i].body, "id"), json_true());
	message_send_body(peer->socket, json_pack("{s:s, s:o}", "type", "list", "ids", ids));
}

void peers_send_mount(struct driver *driver, const struct message *mount)
{
	for (const struct peer *peer = driver->peers; peer; peer = peer->next)
		if (peer->greeted)
			send_mount(peer, mount);
}

void peers_send_list(struct driver *driver)
{
	for (const struct peer *peer = driver->peers; peer; peer = peer->next)
		if (peer->greeted)
			send_list(driver, peer);
}

static void greet(struct driver *driver, struct peer *peer, const json_t *hello)
{
	peer->greeted = true;
	peer->mounter = json_is_true(json_object_get(hello, "mounter"));
	for (size_t i = 0; i < driver->mounts.count; i++)
		send_mount(peer, &driver->mounts.items[i]);
	send_list(driver, peer);
}

static void take_answer(struct driver *driver, const struct peer *peer, struct message *answer)
{
	json_int_t number = json_integer_value(json_object_get(answer->body, "call"));

	for (struct pending_call *call = driver->calls; call; call = call->next)
		if (call->number == number && call->peer == peer && !call->answer->body)
			*call->answer = message_take(answer);
}

static void handle(struct driver *driver, struct peer *peer, struct message *message)
{
	struct message *mount = mount_list_find(&driver->mounts, text_field(message->body, "id"));

	if (field_is(message->body, "type", "mount")) {
		mounts_adopt(driver, message);
	} else if (field_is(message->body, "type", "hello")) {
		greet(driver, peer, message->body);
	} else if (field_is(message->body, "type", "active")) {
		peer->active = true;
		driver->mounter_changed_at = clock_seconds();
	} else if (field_is(message->body, "type", "failed") && mount) {
		mounts_end(driver, mount);
	} else if (field_is(message->body, "type", "resolved")) {
		take_answer(driver, peer, message);
	}
}

static void forget(struct driver *driver, const struct peer *peer)
{
	struct peer **link = &driver->peers;

	while (*link != peer)
		link = &(*link)->next;
	*link = peer->next;
	for (struct pending_call *call = driver->calls; call; call = call->next)
		if (call->peer == peer)
			call->peer = NULL;
	if (peer->active)
		driver->mounter_changed_at = clock_seconds();
}

void peers_serve(void *context, int socket)
{
	struct driver *driver = context;
	SCOPED(message) message = message_of(NULL);

	socket_set_timeout(socket, SO_SNDTIMEO, SEND_SECONDS);
	pthread_mutex_lock(&driver->lock);
	struct peer peer = { driver->peers, socket };

	driver->peers = &peer;
	for (bool goes_on = true; goes_on;) {
		pthread_mutex_unlock(&driver->lock);
		goes_on = message_receive(socket, &message);
		pthread_mutex_lock(&driver->lock);
		if (goes_on)
			handle(driver, &peer, &message);
		else
			forget(driver, &peer);
		pthread_cond_broadcast(&driver->changed);
	}
	pthread_mutex_unlock(&driver->lock);
}

static bool wait_until(struct driver *driver, double deadline)
{
	double left = deadline - clock_seconds();

	if (left > 0)
		clock_wait(&driver->changed, &driver->lock, left);
	return left > 0;
}

/* False when the time has run out, or there is no mounter. */
static bool ask_once(struct driver *driver, const struct message *request, struct message *answer, double deadline)
{
	double patience = MIN(deadline, clock_seconds() + MOUNTER_SECONDS);

	while (!active_mounter(driver))
		if (!wait_until(driver, patience))
			return false;
	struct pending_call call = { driver->calls, ++driver->call_count, active_mounter(driver), answer };
	struct pending_call **link = &driver->calls;

	driver->calls = &call;
	json_object_set_new(request->body, "call", json_integer(call.number));
	message_send(call.peer->socket, request);
	while (!answer->body && call.peer && wait_until(driver, deadline))
		continue;
	while (*link != &call)
		link = &(*link)->next;
	*link = call.next;
	return clock_seconds() < deadline;
}

bool peers_resolve(struct driver *driver, json_t *body, struct message *answer, struct error *err)
{
	SCOPED(message) request = message_of(body);
	double deadline = clock_seconds() + ANSWER_SECONDS;

	pthread_mutex_lock(&driver->lock);
	/* A mounter that is replaced meanwhile leaves the question to its successor. An image might have killed it. */
	for (int tries = 0; tries < 2 && !answer->body && ask_once(driver, &request, answer, deadline); tries++)
		continue;
	pthread_mutex_unlock(&driver->lock);
	if (!answer->body) {
		error_of_kind(err, ERROR_TRANSIENT, "the mounter of this node does not answer");
		return error_hint(err, "look at the node's pod of the DaemonSet databake-mounter");
	}
	return !message_has_error(answer->body, err);
}
