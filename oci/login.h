/* Which login a registry's requests carry, and what follows when it is refused. Private to the registry's files. */
#pragma once

#include "databake/base/error.h"

struct call;

/* Of a registry, under its session lock. Starts zeroed. */
struct login {
	unsigned number; /* goes up whenever the credentials change */
};

/* Of a call. Starts zeroed. */
struct login_attempt {
	unsigned number; /* of the login that the last attempt carried */
};

bool auth_was_replaced(const struct call *call);
/* After a 403: true when another try can do better. Else *err, which describes the response, may become transient. */
bool auth_denied(struct call *call, unsigned earlier, struct error *err);
