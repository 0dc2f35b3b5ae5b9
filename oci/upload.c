/* Getting a blob in, through whatever goes wrong on the way. */
#include "upload.h"

#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"

/* Failures in a row that bring the blob no further, however long each took. */
#define SETBACKS_LIMIT 12
#define CUTS_BEFORE_CHUNKS 2
#define CUTS_BEFORE_NO_CHUNKS 5
#define LOSSES_BEFORE_NEXT_DIALECT 3
/* A cut after this many stall timeouts, most of it spent waiting for the source, suggests a time limit on requests. */
#define SLOW_SOURCE_STALLS 0.3
/* A registry that gave up answering may still be storing the blob, at about this rate. */
#define STORE_BYTES_PER_SECOND 100e6

struct attempt {
	struct upload upload;
	uint64_t furthest; /* that any session has got */
	unsigned setbacks, cuts, losses, mismatches;
	bool made_ahead;
	bool unsure; /* a fault has hit this session, so a refusal may only mean that the offsets differ */
};

static void attempt_release(struct attempt *attempt)
{
	struct upload *upload = &attempt->upload;

	http_response_close(upload->refusal);
	feed_release(&upload->feed);
	if (!upload->stored)
		session_abort(upload);
	free(upload->location);
}

/* Progress, or a new method, of which there are only so many. */
static bool forgive(struct attempt *attempt)
{
	attempt->setbacks = attempt->cuts = attempt->losses = 0;
	http_retry_progress(&attempt->upload.retry);
	return true;
}

/* The pause after a fault. The time that the failed request took does not count towards the retry timeout; its failure
 * is counted. */
static bool pause_after(struct attempt *attempt, double seconds_spent, struct error *err)
{
	struct upload *upload = &attempt->upload;
	bool told_to_wait = upload->refusal && http_header(upload->refusal, "Retry-After");

	err->kind = ERROR_TRANSIENT;
	if (seconds_spent > 1 && !told_to_wait && ++attempt->setbacks > SETBACKS_LIMIT)
		return error_set(err, "%s (tried %u times)", err->message, attempt->setbacks);
	if (seconds_spent > 1 && upload->feed.offset > upload->offset && err->errnum != ETIMEDOUT)
		upload->retry.since += seconds_spent;
	return http_retry_wait(&upload->retry, upload->refusal, err);
}

/* After a closing PUT without a clear answer. Repeating it too soon could disturb the one that is still at work. */
static bool await_blob(struct upload *upload)
{
	double seconds = upload->refusal ? 1 + (double)upload->choice.blob_size / STORE_BYTES_PER_SECOND : 0;
	double until = clock_seconds() + seconds;
	struct error ignored;

	while (!session_blob_appeared(upload) && clock_seconds() < until && cancel_sleep(seconds / 8, &ignored))
		continue;
	return upload->stored;
}

static bool can_go_on(struct upload *upload)
{
	enum dialect dialect = upload->choice.method.dialect;

	if (dialect == DIALECT_WHOLE || !session_find_offset(upload))
		return false;
	/* A stream cannot be continued, only completed. */
	return upload->offset == upload->choice.blob_size ? upload->feed.maker->has_digest : dialect == DIALECT_CHUNKS;
}

/* Cuts that keep coming are a limit that nobody stated. */
static bool adapt_to_cuts(struct attempt *attempt, struct error *err)
{
	struct upload *upload = &attempt->upload;
	struct choice *choice = &upload->choice;
	bool in_chunks = choice->method.dialect == DIALECT_CHUNKS;

	/* The limit may be on a connection rather than on a request. */
	upload->own_connections = true;
	if (++attempt->cuts < CUTS_BEFORE_CHUNKS)
		return true;
	if ((!in_chunks || attempt->furthest == 0) && choice_shrink(choice, choice_request_size(choice), false, err)) {
		session_abort(upload);
		forgive(attempt);
		attempt->cuts = CUTS_BEFORE_CHUNKS - 1;
	} else if (in_chunks && attempt->furthest > 0 && attempt->cuts >= CUTS_BEFORE_NO_CHUNKS && !choice->refused) {
		/* Some registries take one chunk and hang up on the next. */
		session_abort(upload);
		return choice_next_dialect(choice, err) && forgive(attempt);
	}
	return true;
}

static bool after_cut(struct attempt *attempt, double seconds_spent, struct error *err)
{
	struct upload *upload = &attempt->upload;
	const struct store_options *options = &upload->registry->store.options;
	struct feed *feed = &upload->feed;
	bool closing = upload->offset == upload->choice.blob_size;
	bool sent_whole = upload->choice.method.dialect == DIALECT_WHOLE && feed->offset == feed->end;
	bool slow_source = seconds_spent > SLOW_SOURCE_STALLS * http_client_stall_seconds(options->http) &&
			   feed->waited > seconds_spent / 2;

	attempt->unsure = true;
	if ((closing || sent_whole) && await_blob(upload))
		return true;
	if (!pause_after(attempt, seconds_spent, err))
		return false;
	if (closing)
		return true;
	if (!can_go_on(upload))
		session_abort(upload);
	if (upload->location && upload->offset > attempt->furthest)
		return true;
	if (slow_source && !attempt->made_ahead) {
		attempt->made_ahead = true;
		return feed_make_ahead(feed, options->scratch, err);
	}
	return adapt_to_cuts(attempt, err);
}

/* The session is over. `first` says that it was its first request that was refused. */
static bool after_refusal(struct attempt *attempt, enum outcome outcome, bool first, struct error *err)
{
	struct choice *choice = &attempt->upload.choice;
	uint64_t size = choice_request_size(choice);

	if (outcome == OUTCOME_TOO_SLOW)
		return choice_shrink(choice, size / 2, true, err);
	if (outcome == OUTCOME_TOO_LARGE)
		choice_rule_out_large(choice);
	/* Some registries answer a chunk that is too large with 416. */
	if (choice->method.dialect == DIALECT_CHUNKS && attempt->upload.refusal->status == 416 && size > MiB)
		outcome = OUTCOME_TOO_LARGE;
	if (outcome == OUTCOME_TOO_LARGE && first && choice_shrink(choice, size, true, err))
		return true;
	return choice_next_dialect(choice, err);
}

/* Sets things up for another try, or fails with the error. */
static bool recover(struct attempt *attempt, enum outcome outcome, double seconds_spent, struct error *err)
{
	struct upload *upload = &attempt->upload;
	bool first = upload->offset == 0, unsure = attempt->unsure;

	if (outcome == OUTCOME_FAILED)
		return false;
	if (outcome == OUTCOME_BUSY) {
		attempt->unsure = true;
		return pause_after(attempt, 0, err);
	}
	if (choice_end_trial(&upload->choice) || outcome == OUTCOME_INTERRUPTED)
		return after_cut(attempt, seconds_spent, err);
	if (unsure && session_blob_appeared(upload))
		return true;
	session_abort(upload);
	if (outcome == OUTCOME_WRONG_DIGEST && !unsure && ++attempt->mismatches > 1)
		return error_hint(
			err, "the data arrived changed twice: check the registry's storage and any proxy before it");
	if (outcome == OUTCOME_TOO_LARGE || outcome == OUTCOME_TOO_SLOW ||
	    (!unsure && (outcome == OUTCOME_REFUSED || ++attempt->losses >= LOSSES_BEFORE_NEXT_DIALECT)))
		return after_refusal(attempt, outcome, first, err) && forgive(attempt);
	return pause_after(attempt, seconds_spent, err);
}

static enum outcome next_request(struct upload *upload, struct error *err)
{
	struct choice *choice = &upload->choice;
	uint64_t left = choice->blob_size - upload->offset;
	enum outcome outcome;

	if (choice->method.dialect == DIALECT_WHOLE || left == 0)
		return session_close(upload, left > 0, err);
	if (choice->method.dialect == DIALECT_STREAM)
		return session_patch(upload, left, false, err);
	outcome = session_patch(upload, MIN(left, choice_request_size(choice)), true, err);
	if (outcome == OUTCOME_DONE)
		choice_chunk_arrived(choice);
	return outcome;
}

static bool step(struct attempt *attempt, struct error *err)
{
	struct upload *upload = &attempt->upload;
	const struct blob_maker *maker = upload->feed.maker;
	enum outcome outcome;
	double began;

	if (!maker->has_digest && (upload->choice.method.dialect == DIALECT_WHOLE || maker->size == 0))
		return feed_make_ahead(&upload->feed, upload->registry->store.options.scratch, err);
	if (!upload->location) {
		attempt->unsure = false;
		return session_open(upload, NULL, err);
	}
	began = clock_seconds();
	upload->feed.waited = 0;
	outcome = next_request(upload, err);
	if (outcome != OUTCOME_DONE && !recover(attempt, outcome, clock_seconds() - began, err))
		return false;
	if (upload->location && upload->offset > attempt->furthest) {
		attempt->furthest = upload->offset;
		forgive(attempt);
	}
	return true;
}

static bool check_size(const struct store_limits *limits, uint64_t size, struct error *err)
{
	if (!limits->blob_size || size <= limits->blob_size)
		return true;
	error_set(err, "a blob of %s is more than the %s that %s takes", text_of_size(size).text,
		  text_of_size(limits->blob_size).text, limits->name);
	return error_hint(err, "build with a lower --max-layer-size, and split any file that is larger");
}

static const char *mountable_from(const struct store *self, const struct store *holder)
{
	if (!holder || !holder->reference.host || strcmp(holder->reference.host, self->reference.host) != 0)
		return NULL;
	return holder->reference.repository;
}

bool registry_put_blob(struct store *self, struct blob_maker *maker, const struct store *holder, struct error *err)
{
	struct registry *registry = (struct registry *)self;
	SCOPED(attempt) attempt = { { .registry = registry, .feed.maker = maker, .retry.client = self->options.http } };
	struct upload *upload = &attempt.upload;
	const char *from = mountable_from(self, holder);

	if (!registry_connect(registry, err) || !check_size(&self->limits, maker->size, err))
		return false;
	choice_begin(&upload->choice, registry, maker);
	if (from && !session_open(upload, from, err))
		return false;
	if (upload->stored)
		return true;
	while (!upload->stored)
		if (!step(&attempt, err))
			return false;
	choice_share(&upload->choice);
	REPORT_ADD(self->options.report, uploaded_bytes, maker->size);
	return true;
}
