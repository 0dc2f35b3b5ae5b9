/*
 * The input as the bytes of a connection of the kubelet, as the message of each call, and as what one of the node's
 * processes sends the other.
 */
#include "../../src/node/csi.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../../src/node/message.h"
#include "databake/base/text.h"

#define INPUT_LIMIT (64 * KiB)

static bool take_volume(void *context, const struct volume_request *request, struct error *err)
{
	SCOPED(volume_options) options = { 0 };

	(void)context;
	if (!text_after(request->target, "/k/") || strstr(request->target, "/../"))
		abort();
	bool taken = !request->attributes || volume_options_parse(&options, request, true, err);

	if (taken && options.image.layout)
		abort();
	return taken;
}

static void ignore_line(const char *line)
{
	(void)line;
}

/* A socket that gives the input, and then its end. Replies pile up at ends[1], and never block. */
static void connect_input(int ends[2], const uint8_t *data, size_t size)
{
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0 || write(ends[1], data, size) < 0)
		abort();
	shutdown(ends[1], SHUT_WR);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct event_log log;
	struct csi_service service = { "node", "/k", "/k/socket", &log, take_volume, take_volume };
	SCOPED(message) message = message_of(NULL);
	struct error err = { 0 };
	int ends[4];

	event_log_init(&log, ignore_line, REPORT_DETAIL);
	connect_input(ends, data, MIN(size, INPUT_LIMIT));
	grpc_serve(ends[0], csi_methods, &service);
	for (connect_input(ends + 2, data, MIN(size, INPUT_LIMIT)); message_receive(ends[2], &message);)
		message_has_error(message.body, &err);
	for (size_t i = 0; i < COUNT_OF(ends); i++)
		close(ends[i]);
	for (const struct grpc_method *method = csi_methods; method->path; method++) {
		ProtobufCMessage *request = protobuf_c_message_unpack(method->request, NULL, size, data);
		SCOPED(buffer) reply = { 0 };

		if (request && method->call)
			method->call(&service, request, &reply, &err);
		protobuf_c_message_free_unpacked(request, NULL);
	}
	return 0;
}
