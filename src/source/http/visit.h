/* This header is private to link.c and rehearsal.c. A visit is the state of one probe or read of a link. */
#pragma once

#include "../common/coding.h"
#include "databake/net/http.h"
#include "link.h"

#define PROBE_SIZE 1024

/* Set the first two fields and the switches, and zero the rest. */
struct visit {
	const struct link *link;
	const struct link_access *access;
	bool probing, whole, hashed;
	bool asks_for_all; /* as a probe, since this may be the only reply */
	bool precedes_rehearsal;
	bool is_rehearsal;    /* a refusal is an answer, so nothing is tried again */
	bool is_beside_first; /* the first reply is still open, so waiting for a turn would not end */
	bool no_range, refused, answered, lost_target;
	unsigned other_back_ends;
	struct checksum checksum;
	struct buffer taken; /* of a probe's reply */
	bool took_all;
	char start[PROBE_SIZE + 1];
	size_t start_size;
};
void visit_release(struct visit *visit);

/* How a probe asks. It takes the start of the reply. */
struct http_plan visit_plan(struct visit *visit);
/* Reads on until `taken` holds `size` bytes, or all. */
bool visit_take(struct visit *visit, struct http_response *response, size_t size, struct error *err);

/* Asks for the link again, and fills in `habits`. If that does not work, the first reply is kept. */
bool rehearse(struct link *link, struct visit *visit, struct http_response *response, struct server_habits *habits,
	      struct error *err);
/* Keeps the reply, if it has the whole file. */
bool rehearsal_keep(struct link *link, const struct visit *visit, struct http_response *response, struct error *err);
