/*
 * A server of unary gRPC calls. A connection carries one call at a time, which the kubelet never waits for: it opens a
 * connection for each. Any thread may call.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "databake/base/buffer.h"

/* A Secret holds up to 1 MiB. */
#define GRPC_MESSAGE_LIMIT (2 * MiB)

/* A table ends with a row whose path is NULL. */
struct grpc_method {
	const char *path;
	const ProtobufCMessageDescriptor *request;
	/* NULL answers with an empty message. The error's kind gives the status, and its text and hint the message. */
	bool (*call)(void *context, const void *request, struct buffer *reply, struct error *err);
};

/* Returns when the peer has closed the connection, or has broken the protocol. Borrows the descriptor. */
void grpc_serve(int fd, const struct grpc_method *methods, void *context);
/* For a method: makes this message its reply, and returns true. */
bool grpc_reply(struct buffer *reply, const ProtobufCMessage *message);
