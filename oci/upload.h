/*
 * An upload sends one blob to a registry, on one thread. upload_session.c makes the requests, and upload.c decides what
 * to try after a failure.
 */
#pragma once

#include "dialect.h"
#include "feed.h"

/* How a step ended. All but the first leave an error. */
enum outcome {
	OUTCOME_DONE,
	OUTCOME_FAILED,       /* for good */
	OUTCOME_BUSY,         /* the request was turned away for now */
	OUTCOME_INTERRUPTED,  /* nobody knows how much arrived */
	OUTCOME_LOST,         /* the registry no longer knows the session, or its state is not ours */
	OUTCOME_WRONG_DIGEST, /* what arrived has another digest */
	OUTCOME_TOO_LARGE,    /* the request's body */
	OUTCOME_TOO_SLOW,     /* the token ran out before the registry saw the request */
	OUTCOME_REFUSED,      /* this kind of request */
};

struct upload {
	struct registry *registry;
	struct feed feed;
	struct choice choice;
	struct http_retry retry;
	struct http_response *refusal; /* behind the last outcome; NULL when the connection failed */

	char *location;       /* of the open session, or NULL */
	uint64_t offset;      /* what the registry has confirmed of it */
	bool own_connections; /* each chunk closes its connection */
	bool stored;          /* the registry has the blob */
};

/* Opens a session, or mounts the blob from the repository `from`, which may be NULL. Retries by itself. */
bool session_open(struct upload *upload, const char *from, struct error *err);
/* The next `length` bytes, as a chunk or as a stream. */
enum outcome session_patch(struct upload *upload, uint64_t length, bool as_chunk, struct error *err);
/* The closing PUT, with the whole blob or with nothing. */
enum outcome session_close(struct upload *upload, bool with_blob, struct error *err);
/* Asks how much has arrived. False when the session cannot go on. */
bool session_find_offset(struct upload *upload);
/* Whether the blob is there after all. Failures count as no. */
bool session_blob_appeared(struct upload *upload);
void session_abort(struct upload *upload);
