#include "message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "databake/io/file.h"

/* A mount lists the pull secrets of all its volumes. */
#define BODY_LIMIT (128 * MiB)

/* Both ends are on one machine. The descriptors come with the head, in the order of their bits. */
struct head {
	uint32_t size, fd_bits;
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MESSAGE_FDS * sizeof(int))];
};

struct message message_of(json_t *body)
{
	struct message message = { body };

	memset(message.fds, -1, sizeof(message.fds));
	return message;
}

struct message message_take(struct message *message)
{
	struct message taken = *message;

	*message = message_of(NULL);
	return taken;
}

bool message_copy_fd(struct message *copy, const struct message *message, enum message_fd which, struct error *err)
{
	return message->fds[which] < 0 || (copy->fds[which] = fcntl(message->fds[which], F_DUPFD_CLOEXEC, 0)) >= 0 ||
	       error_errno(err, "copy a descriptor");
}

bool message_copy(struct message *copy, const struct message *message, struct error *err)
{
	*copy = message_of(json_incref(message->body));
	for (enum message_fd which = 0; which < MESSAGE_FDS; which++)
		if (!message_copy_fd(copy, message, which, err))
			return false;
	return true;
}

void message_release(struct message *message)
{
	json_decref(message->body);
	for (size_t i = 0; i < MESSAGE_FDS; i++)
		file_release(&message->fds[i]);
	*message = message_of(NULL);
}

const char *text_field(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

bool field_is(const json_t *object, const char *key, const char *value)
{
	return strcmp(text_field(object, key), value) == 0;
}

void message_add_error(json_t *body, const struct error *err)
{
	json_object_update_new(body, json_pack("{s:o, s:o, s:i}", "error", json_of_name(err->message), "hint",
					       json_of_name(err->hint), "kind", err->kind));
}

bool message_has_error(const json_t *body, struct error *err)
{
	json_int_t kind = json_integer_value(json_object_get(body, "kind"));

	if (!json_object_get(body, "error"))
		return false;
	error_of_kind(err, kind >= 0 && kind <= ERROR_CANCELLED ? (enum error_kind)kind : ERROR_FAILED, "%s",
		      text_field(body, "error"));
	error_hint(err, "%s", text_field(body, "hint"));
	return true;
}

bool message_send(int socket, const struct message *message)
{
	AUTO_FREE char *text = memory_checked(json_dumps(message->body, JSON_COMPACT));
	struct head head = { (uint32_t)strlen(text), 0 };
	union control control = { .header = { .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
	struct error ignored;
	size_t size = 0;

	for (size_t i = 0; i < MESSAGE_FDS; i++) {
		if (message->fds[i] < 0)
			continue;
		head.fd_bits |= 1U << i;
		memcpy(CMSG_DATA(&control.header) + size, &message->fds[i], sizeof(int));
		size += sizeof(int);
	}
	control.header.cmsg_len = CMSG_LEN(size);
	const struct msghdr packet = { .msg_iov = &(struct iovec){ &head, sizeof(head) },
				       .msg_iovlen = 1,
				       .msg_control = &control,
				       .msg_controllen = size ? CMSG_SPACE(size) : 0 };

	if (TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) == sizeof(head) &&
	    file_write_all(socket, text, head.size, &ignored))
		return true;
	shutdown(socket, SHUT_RDWR);
	return false;
}

bool message_send_body(int socket, json_t *body)
{
	SCOPED(message) message = message_of(body);

	return message_send(socket, &message);
}

/* False unless each of the known bits has its descriptor. */
static bool take_descriptors(struct message *message, const struct msghdr *packet, uint32_t bits)
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(packet);
	size_t count = header && header->cmsg_type == SCM_RIGHTS ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;

	bits &= (1U << MESSAGE_FDS) - 1;
	for (size_t i = 0; i < count; i++, bits &= bits - 1) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(fd));
		if (bits)
			message->fds[__builtin_ctz(bits)] = fd;
		else
			close(fd);
	}
	return !bits;
}

bool message_receive(int socket, struct message *message)
{
	struct head head = { 0 };
	union control control;
	struct msghdr packet = { .msg_iov = &(struct iovec){ &head, sizeof(head) },
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_WAITALL | MSG_CMSG_CLOEXEC));

	message_release(message);
	if (got <= 0 || !take_descriptors(message, &packet, head.fd_bits) || got != sizeof(head) ||
	    head.size > BODY_LIMIT)
		return false;
	AUTO_FREE char *text = memory_resize(NULL, head.size + 1, 1);

	for (size_t at = 0; at < head.size; at += (size_t)got)
		if ((got = TEMP_FAILURE_RETRY(recv(socket, text + at, head.size - at, 0))) <= 0)
			return false;
	message->body = json_loadb(text, head.size, 0, NULL);
	return json_is_object(message->body);
}

struct message *mount_list_find(const struct mount_list *list, const char *id)
{
	for (size_t i = 0; i < list->count; i++)
		if (field_is(list->items[i].body, "id", id))
			return &list->items[i];
	return NULL;
}

void mount_list_remove(struct mount_list *list, struct message *mount)
{
	message_release(mount);
	*mount = list->items[--list->count];
}
