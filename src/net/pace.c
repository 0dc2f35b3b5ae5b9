#include "pace.h"

#include "databake/base/memory.h"

/* Refusals that have nothing to do with our rate must not bring the work to a halt. */
#define MIN_RATE 10.0
/* A host may refuse the very first requests, when the recent rate says nothing. */
#define MIN_FIRST_RATE 250.0
/* The rate is back at the refused one after this long and this many requests, so few of all requests are refused. */
#define CYCLE_SECONDS 4.0
#define CYCLE_REQUESTS 100.0
#define FORGET_SECONDS 120.0
#define FIRST_PAUSE 0.1
#define MAX_PAUSE 8.0
/* A longer wait is likely one account's quota. Only the request that was told of it keeps to it. */
#define MAX_SHARED_WAIT 65.0
/* Timers are late by about this much. */
#define SLACK_SECONDS 0.001

static double cycles(const struct pace *pace)
{
	return (double)pace->accepted / MAX(CYCLE_REQUESTS, CYCLE_SECONDS * pace->rate);
}

static double current_rate(const struct pace *pace)
{
	return pace->rate * (1 + cycles(pace) * cycles(pace) / 4);
}

static double pause_after(unsigned refusals)
{
	double pause = FIRST_PAUSE;

	while (--refusals && pause < MAX_PAUSE)
		pause *= 2.5;
	return MIN(pause, MAX_PAUSE);
}

double pace_take(struct pace *pace, double now)
{
	if (now < pace->next)
		return pace->next - now;
	if (pace->rate > 0 && now - pace->refused_at > FORGET_SECONDS)
		*pace = (struct pace){ .recent_rate = pace->recent_rate, .sent_at = pace->sent_at };
	pace->recent_rate = pace->recent_rate / (1 + now - pace->sent_at) + 1;
	pace->sent_at = now;
	if (pace->refusals)
		pace->next = now + pause_after(pace->refusals + 1);
	else if (pace->rate > 0)
		pace->next = MAX(pace->next, now - SLACK_SECONDS) + 1 / current_rate(pace);
	return 0;
}

static void slow_down(struct pace *pace)
{
	double refused = MAX(pace->recent_rate, MIN_FIRST_RATE);
	/* A refusal that comes soon after the last shows that the limit is still far below. */
	double factor = pace->rate > 0 && cycles(pace) < 0.25 ? 0.6 : 0.8;

	if (pace->rate > 0)
		refused = MIN(refused, current_rate(pace));
	pace->rate = MAX(refused * factor, MIN_RATE);
	pace->accepted = 0;
}

void pace_note_refusal(struct pace *pace, double now, double sent_at, double asked)
{
	/* The requests that were on their way at the last refusal tell nothing new. */
	if (sent_at >= pace->refused_at) {
		if (pace->refusals++ == 0)
			slow_down(pace);
		pace->refused_at = now;
		pace->next = now + pause_after(pace->refusals);
	}
	if (asked <= MAX_SHARED_WAIT)
		pace->asked_until = MAX(pace->asked_until, now + asked);
	pace->next = MAX(pace->next, pace->asked_until);
}

void pace_note_answer(struct pace *pace, double sent_at)
{
	if (sent_at < pace->refused_at)
		return;
	if (pace->refusals)
		pace->next = MAX(pace->sent_at + 1 / pace->rate, pace->asked_until);
	pace->refusals = 0;
	pace->accepted++;
}
