/* Which login a registry's requests carry, and what follows when it is refused. Private to the registry's files. */
#pragma once

#include <stddef.h>

#include "databake/base/error.h"

struct call;
struct http_request;
struct registry;

/* Of a registry, under its session lock. Starts zeroed. */
struct login {
	unsigned number;     /* goes up whenever the credentials change */
	size_t index, count; /* among the store's explicit credentials for this repository */
	double read_at;
	bool renewal_expected;
};

/* Of a call. Starts zeroed. */
struct login_attempt {
	unsigned number;  /* of the login that the last attempt carried */
	bool fresh_token; /* its token was issued for that very attempt */
	/* Since the first of the refusals in a row: */
	unsigned changes;
	bool exhausted;
};

/* As auth_add(), but never waits. False when that would take a request, a helper or the session's lock. */
bool auth_add_known(struct registry *registry, struct http_request *request);
/* After a 403: true when another try can do better. Else *err, which describes the response, may become transient. */
bool auth_denied(struct call *call, unsigned earlier, struct error *err);

/* All that follows needs the session lock. */
void auth_forget_tokens(struct registry *registry);
bool login_is_current(const struct registry *registry);
/* Reads the credentials, unless they are current. */
bool login_refresh(struct registry *registry, struct error *err);
/* After a refusal: sets *replaced if there now are other credentials that are worth a try. */
bool login_replace(struct registry *registry, struct login_attempt *attempt, bool *replaced, struct error *err);
/* Makes the error transient where new credentials are expected. Returns false. */
bool login_await_renewal(const struct registry *registry, struct error *err);
/* Gives a refusal its hint. Returns false. */
bool login_explain(const struct registry *registry, struct error *err);
