/*
 * How fast requests may go to one host. There is no limit until the host answers 429. Requests then go at an even rate
 * a little under the one that was refused, which rises again, slowly at first. While the host refuses every request,
 * only one goes now and then. A pace starts zeroed, takes no lock, and is told the time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pace {
	double recent_rate, sent_at; /* of the requests that went, in about the last second */
	double rate;                 /* for each second, just after the last refusal; 0: no limit */
	double refused_at;
	uint64_t accepted;  /* since then */
	unsigned refusals;  /* in a row */
	double asked_until; /* by Retry-After */
	double next;        /* when another request may go */
};

/* Returns 0 and counts a request as sent, or else the seconds to wait. */
double pace_take(struct pace *pace, double now);
/* The answer to the request that was sent at `sent_at`. `asked` is the wait that a 429 names, or negative. */
void pace_note_refusal(struct pace *pace, double now, double sent_at, double asked);
void pace_note_answer(struct pace *pace, double sent_at);
