#include "grpc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "databake/base/text.h"

/* A byte that says whether it is compressed, and its length, come before a message. */
#define PREFIX_SIZE 5
#define RECEIVE_SIZE (16 * KiB)

enum grpc_status {
	GRPC_OK = 0,
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_NOT_FOUND = 5,
	GRPC_ALREADY_EXISTS = 6,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_FAILED_PRECONDITION = 9,
	GRPC_UNIMPLEMENTED = 12,
	GRPC_UNAVAILABLE = 14,
	GRPC_DATA_LOSS = 15,
};

struct call {
	int32_t stream; /* 0 between calls */
	const struct grpc_method *method;
	struct buffer request, reply;
	bool too_large;
	size_t sent;
};

struct connection {
	int fd;
	const struct grpc_method *methods;
	void *context;
	struct call call;
};

static void call_release(struct call *call)
{
	buffer_release(&call->request);
	buffer_release(&call->reply);
	*call = (struct call){ 0 };
}

static nghttp2_nv header(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE };
}

static enum grpc_status status_of(const struct error *err)
{
	static const enum grpc_status statuses[] = {
		[ERROR_FAILED] = GRPC_FAILED_PRECONDITION, [ERROR_USAGE] = GRPC_INVALID_ARGUMENT,
		[ERROR_MISSING] = GRPC_NOT_FOUND,          [ERROR_TRANSIENT] = GRPC_UNAVAILABLE,
		[ERROR_DAMAGED] = GRPC_DATA_LOSS,          [ERROR_CANCELLED] = GRPC_UNAVAILABLE,
	};

	return err->errnum == EEXIST ? GRPC_ALREADY_EXISTS : statuses[err->kind];
}

static enum grpc_status refuse(enum grpc_status status, const char *why, struct error *err)
{
	error_set(err, "%s", why);
	return status;
}

static enum grpc_status run_call(struct connection *self, struct error *err)
{
	struct call *call = &self->call;
	const uint8_t *bytes = (const uint8_t *)call->request.data;
	uint32_t size = 0;

	if (!call->method)
		return refuse(GRPC_UNIMPLEMENTED, "this driver serves only inline volumes, and has no such call", err);
	if (call->too_large)
		return refuse(GRPC_RESOURCE_EXHAUSTED, "the request is larger than 2 MiB", err);
	if (call->request.size >= PREFIX_SIZE)
		memcpy(&size, bytes + 1, sizeof(size));
	if (call->request.size != PREFIX_SIZE + (size_t)ntohl(size) || bytes[0])
		return refuse(GRPC_INVALID_ARGUMENT, "the request is not one uncompressed message", err);
	ProtobufCMessage *request =
		protobuf_c_message_unpack(call->method->request, NULL, ntohl(size), bytes + PREFIX_SIZE);

	if (!request)
		return refuse(GRPC_INVALID_ARGUMENT, "the request is not a valid message", err);
	buffer_extend(&call->reply, PREFIX_SIZE);
	bool ok = !call->method->call || call->method->call(self->context, request, &call->reply, err);

	protobuf_c_message_free_unpacked(request, NULL);
	size = htonl((uint32_t)(call->reply.size - PREFIX_SIZE));
	memcpy(call->reply.data + 1, &size, sizeof(size));
	return ok ? GRPC_OK : status_of(err);
}

bool grpc_reply(struct buffer *reply, const ProtobufCMessage *message)
{
	protobuf_c_message_pack(message, buffer_extend(reply, protobuf_c_message_get_packed_size(message)));
	return true;
}

static ssize_t read_reply(nghttp2_session *session, int32_t stream, uint8_t *data, size_t capacity, uint32_t *flags,
			  nghttp2_data_source *source, void *user)
{
	struct call *call = &((struct connection *)user)->call;
	size_t size = MIN(capacity, call->reply.size - call->sent);
	nghttp2_nv trailer = header("grpc-status", "0");

	(void)source;
	memcpy(data, call->reply.data + call->sent, size);
	call->sent += size;
	if (call->sent == call->reply.size) {
		*flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
		if (nghttp2_submit_trailer(session, stream, &trailer, 1) != 0)
			return NGHTTP2_ERR_CALLBACK_FAILURE;
	}
	return (ssize_t)size;
}

/* The kubelet puts the message into an event of the pod. */
static int answer(nghttp2_session *session, struct connection *self)
{
	struct error err = { 0 };
	enum grpc_status status = run_call(self, &err);
	AUTO_FREE char *number = string_format("%d", status);
	AUTO_FREE char *words = string_format("databake: %s%s%s", err.message, *err.hint ? "; hint: " : "", err.hint);
	SCOPED(buffer) printable = { 0 };
	SCOPED(buffer) encoded = { 0 };

	text_add_printable(&printable, words);
	text_add_percent_encoded(&encoded, printable.data, "");
	const nghttp2_nv headers[] = { header(":status", "200"), header("content-type", "application/grpc"),
				       header("grpc-status", number), header("grpc-message", encoded.data) };

	if (status != GRPC_OK)
		return nghttp2_submit_response(session, self->call.stream, headers, COUNT_OF(headers), NULL);
	return nghttp2_submit_response(session, self->call.stream, headers, 2,
				       &(nghttp2_data_provider){ .read_callback = read_reply });
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
	struct call *call = &((struct connection *)user)->call;

	if (!call->stream)
		call->stream = frame->hd.stream_id;
	if (call->stream != frame->hd.stream_id)
		nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
	return 0;
}

/* nghttp2 ends each name and value with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
		     const uint8_t *value, size_t value_length, uint8_t flags, void *user)
{
	struct connection *self = user;

	(void)session, (void)name_length, (void)value_length, (void)flags;
	if (frame->hd.stream_id != self->call.stream || strcmp((const char *)name, ":path") != 0)
		return 0;
	for (const struct grpc_method *method = self->methods; method->path; method++)
		if (strcmp(method->path, (const char *)value) == 0)
			self->call.method = method;
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data, size_t size,
		   void *user)
{
	struct call *call = &((struct connection *)user)->call;

	(void)session, (void)flags;
	if (stream != call->stream)
		return 0;
	call->too_large |= call->request.size + size > PREFIX_SIZE + GRPC_MESSAGE_LIMIT;
	if (!call->too_large)
		buffer_add(&call->request, data, size);
	return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
	struct connection *self = user;
	bool ends_request = (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
			    frame->hd.flags & NGHTTP2_FLAG_END_STREAM && frame->hd.stream_id == self->call.stream;

	return ends_request && answer(session, self) != 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *user)
{
	struct call *call = &((struct connection *)user)->call;

	(void)session, (void)code;
	if (stream == call->stream)
		call_release(call);
	return 0;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *data, size_t size, int flags, void *user)
{
	ssize_t sent = TEMP_FAILURE_RETRY(send(((struct connection *)user)->fd, data, size, MSG_NOSIGNAL));

	(void)session, (void)flags;
	return sent < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : sent;
}

static nghttp2_session *open_session(struct connection *self)
{
	static const nghttp2_settings_entry one_call = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 1 };
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_session *session = NULL;

	nghttp2_session_callbacks_new(&callbacks);
	nghttp2_session_callbacks_set_send_callback(memory_checked(callbacks), on_send);
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
	nghttp2_session_server_new(&session, callbacks, self);
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_submit_settings(memory_checked(session), NGHTTP2_FLAG_NONE, &one_call, 1);
	return session;
}

void grpc_serve(int fd, const struct grpc_method *methods, void *context)
{
	struct connection self = { fd, methods, context };
	nghttp2_session *session = open_session(&self);
	uint8_t bytes[RECEIVE_SIZE];

	while (nghttp2_session_send(session) == 0 && nghttp2_session_want_read(session)) {
		ssize_t size = TEMP_FAILURE_RETRY(recv(fd, bytes, sizeof(bytes), 0));

		if (size <= 0 || nghttp2_session_mem_recv(session, bytes, (size_t)size) < 0)
			break;
	}
	nghttp2_session_del(session);
	call_release(&self.call);
}
