/* A service makes signed calls to MaxCompute's API and tunnel, with retries. Once it is open, any thread may call. */
#pragma once

#include "databake/source/source.h"
#include "sign.h"

/* Checks the endpoints; connects to nothing. The arguments outlive the service. */
struct service *service_open(const char *project, const struct source_options *options,
			     const struct source_context *context, struct error *err);
void service_close(struct service *service);
/* The API's URL. */
const char *service_endpoint(const struct service *service);
struct http_client *service_client(const struct service *service);

/* Asks where the tunnel is, unless that is known. Comes before any request to it, from one thread. */
bool service_find_tunnel(struct service *service, struct error *err);
/* The body replaces the content of `reply`. Where `clock` is not NULL, it gets the server's time, or else ours. */
bool service_call(struct service *service, const struct odps_request *request, struct buffer *reply, time_t *clock,
		  struct error *err);
/* The body, unpacked, as it arrives. */
struct reader *service_stream(struct service *service, const struct odps_request *request, struct error *err);
