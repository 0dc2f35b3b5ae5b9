/* A credential in --header goes to one server. Failures are ERROR_USAGE, and never show a header's value. */
#pragma once

#include "databake/source/source.h"

/*
 * For sources that were given the same headers. Fails if a credential among them could be meant for several servers and
 * `header_host` does not name one. Takes the credentials out of the other servers' sources. Sends no request.
 */
bool header_scope_apply(struct source_options *sources, size_t count, const struct environment *environment,
			struct error *err);
