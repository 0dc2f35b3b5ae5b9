/* Requests to token services, for the providers. No redirect is followed, and no secret is sent in the clear. */
#pragma once

#include <jansson.h>

#include "databake/cloud/tokens.h"

/* The reply, as a new object. */
json_t *token_service_call(struct http_client *http, struct http_request *request, struct error *err);
/* One quick attempt at a machine's metadata service. Most machines have none, which leaves the token empty. */
bool token_ask_metadata(struct http_client *http, const char *url, const char *header, struct access_token *token,
			struct error *err);
/* A field that is a text with something in it, or NULL. */
const char *token_field(const json_t *object, const char *name);
