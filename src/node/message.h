/*
 * A message is a JSON object with descriptors, as the driver and its followers exchange them. A mount is kept as the
 * message that describes it. docs/architecture.md lists the types. During an upgrade two versions of the program
 * talk to each other, so both ignore the types and fields that they do not know.
 *
 * A message owns its descriptors and a reference to its body, which nobody changes once it is shared.
 */
#pragma once

#include "databake/base/json_name.h"
#include "databake/oci/manifest.h"

/* Within the directory that the processes share. */
#define RUN_DIR "run"
#define CACHE_DIR "cache"
#define DRIVER_SOCKET "driver.sock"

enum message_fd {
	FD_DEVICE,
	FD_JOURNAL,
	FD_MANIFEST,
	FD_CONTENT, /* of an image that was pulled whole */
	FD_CHANNEL, /* See struct mount_connection. It is never passed on. */
	MESSAGE_FDS
};

struct message {
	json_t *body;
	int fds[MESSAGE_FDS]; /* -1 where absent */
};

/* Takes the reference to `body`, which may be NULL. */
struct message message_of(json_t *body);
/* Leaves `message` empty. */
struct message message_take(struct message *message);
bool message_copy(struct message *copy, const struct message *message, struct error *err);
/* Gives `copy` one of the descriptors, if `message` has it. */
bool message_copy_fd(struct message *copy, const struct message *message, enum message_fd which, struct error *err);
void message_release(struct message *message);
/* A field of an object, or "". */
const char *text_field(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *value);
void message_add_error(json_t *body, const struct error *err);
/* If so, it sets *err. */
bool message_has_error(const json_t *body, struct error *err);

/* One thread at a time may send. A failure shuts the socket down, as part of the message may be on its way. */
bool message_send(int socket, const struct message *message);
/* The same for a body alone, whose reference it takes. */
bool message_send_body(int socket, json_t *body);
/* Replaces the content of `message`. False at the end, or for a malformed one. */
bool message_receive(int socket, struct message *message);

/* Mounts, by the field "id". Starts zeroed. A pointer into it is valid until the next change. */
struct mount_list {
	struct message *items;
	size_t count, capacity;
};
struct message *mount_list_find(const struct mount_list *list, const char *id);
void mount_list_remove(struct mount_list *list, struct message *mount);
