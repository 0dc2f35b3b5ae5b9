/*
 * When a reply is too slow. It is silent if it brings next to nothing for a stall timeout. It is a straggler if one
 * step of it, an eighth of its body, takes several times as long as the slowest step of the host's replies usually
 * does.
 */
#include <errno.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "exchange.h"

#define STEPS 8
#define MIN_STEP (32 * KiB)
#define STRAGGLER_FACTOR 6
#define MIN_STRAGGLER_SECONDS 1.0

static double step_seconds(const struct exchange *exchange)
{
	return exchange->now.waited - exchange->stepped.waited;
}

void exchange_note_progress(struct exchange *exchange)
{
	uint64_t length = exchange->response.length == SIZE_UNKNOWN ? 0 : exchange->response.length;

	if (exchange->now.received - exchange->alive.received >= exchange->min_progress)
		exchange->alive = exchange->now;
	if (exchange->now.received - exchange->stepped.received >= MAX(length / STEPS, MIN_STEP)) {
		exchange->slowest_step = MAX(exchange->slowest_step, step_seconds(exchange));
		exchange->stepped = exchange->now;
	}
}

static bool straggles(const struct exchange *exchange)
{
	double usual = exchange->host->usual_step;

	/* Past the deadline, no other attempt would follow. */
	return exchange->patience &&
	       step_seconds(exchange) > MAX(STRAGGLER_FACTOR * usual, MIN_STRAGGLER_SECONDS) * exchange->patience &&
	       (exchange->until <= 0 || clock_seconds() + MIN_STRAGGLER_SECONDS < exchange->until);
}

bool exchange_check_speed(struct exchange *exchange, double limit, struct error *err)
{
	double silent = exchange->now.waited - exchange->alive.waited;
	uint64_t bytes = exchange->now.received - exchange->alive.received;

	if (silent > limit && bytes)
		error_of_kind(err, ERROR_TRANSIENT, "the server sent only %s in %.0f s", text_of_size(bytes).text,
			      silent);
	else if (silent > limit)
		error_of_kind(err, ERROR_TRANSIENT, "the server was silent for %.0f s", silent);
	else if ((exchange->is_straggler = straggles(exchange)))
		error_of_kind(err, ERROR_TRANSIENT, "the reply is far slower than the server's others");
	else
		return true;
	err->errnum = ETIMEDOUT;
	return error_wrap(err, "%s", exchange->response.shown);
}

void exchange_report_speed(struct exchange *exchange)
{
	/* Stragglers count too: when all replies become slow, that is soon the usual speed. */
	if (exchange->patience && (exchange->is_straggler || exchange->response.status / 100 == 2))
		host_note_step(exchange->host, MAX(exchange->slowest_step, step_seconds(exchange)));
}
