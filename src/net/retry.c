/* When to try again, and the loops that do. */
#include <errno.h>
#include <string.h>
#include <time.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "net.h"

/* A single job retries for a quarter of its time so far, within these seconds: hours of work deserve a longer wait. */
#define MIN_RETRY_TIMEOUT 30.0
#define MAX_RETRY_TIMEOUT 900.0
#define FIRST_CONTACT_TIMEOUT 1.5
/* Quotas are mostly by the minute, and a 429 need not name a wait. */
#define MIN_QUOTA_TIMEOUT 90.0
#define MIN_TRIES 3
#define MAX_PAUSE 15.0
/* A deadline means that a reader is blocked, and should go on soon after the server is back. */
#define MAX_PAUSE_WITH_DEADLINE 2.0
/* Waits that a server asks for are counted apart. */
#define MAX_RETRY_AFTER_WAITS 60
#define MAX_RETRY_AFTER_SECONDS 3600.0
#define NOTICE_SECONDS 2.0
#define MAX_RENEWALS 5

/* Seconds, or a date, which is read against the server's own clock where it tells the time. */
static double retry_after(const struct http_response *response, const char *text)
{
	time_t then, now = http_header_time(response, "Date");
	char *end;
	double seconds = strtod(text, &end);

	if (end > text && !*end)
		return seconds >= 0 ? seconds : -1;
	if ((then = curl_getdate(text, NULL)) < 0)
		return -1;
	return MAX(difftime(then, now < 0 ? time(NULL) : now), 0);
}

double retry_delay_asked(const struct http_response *response)
{
	const char *after = http_header(response, "Retry-After"), *limit = http_header(response, "RateLimit");
	double seconds = after ? retry_after(response, after) : -1;

	/* As the Hugging Face hub sends it: "api";r=0;t=55 */
	for (; seconds < 0 && response->status == 429 && limit && (limit = strchr(limit, ';'));) {
		limit += 1 + strspn(limit + 1, " ");
		if (text_after(limit, "t="))
			seconds = (double)strtoul(limit + 2, NULL, 10);
	}
	return seconds;
}

/* From 0 to 1. It only has to differ between threads that failed together. */
static double jitter(void)
{
	return (double)((uint64_t)(clock_seconds() * 1e9) % 997) / 997;
}

double retry_timeout(const struct http_client *client, const struct error *err)
{
	double at_stake = client->options.single_job ? clock_seconds() - client->opened : 0;

	if (client->retry_seconds > 0)
		return client->retry_seconds;
	if (err->errnum == EHOSTUNREACH)
		return FIRST_CONTACT_TIMEOUT;
	return MIN(MAX(at_stake / 4, err->errnum == EBUSY ? MIN_QUOTA_TIMEOUT : MIN_RETRY_TIMEOUT), MAX_RETRY_TIMEOUT);
}

double quota_timeout(const struct http_client *client)
{
	return retry_timeout(client, &(struct error){ .errnum = EBUSY });
}

static void announce(struct http_client *client, double pause, const struct error *err)
{
	double now = clock_seconds();
	bool aloud;

	/* A hundred threads that meet one rate limit make one notice. */
	pthread_mutex_lock(&client->lock);
	aloud = pause >= NOTICE_SECONDS && now >= client->next_notice;
	if (aloud)
		client->next_notice = now + MAX(pause, 5);
	pthread_mutex_unlock(&client->lock);
	report_say(client->options.report, aloud ? REPORT_NOTICE : REPORT_DETAIL, "%s; trying again in %.1f s",
		   err->message, pause);
}

static bool obey_retry_after(struct http_retry *retry, double pause, struct error *err)
{
	if (++retry->retry_after_waits > MAX_RETRY_AFTER_WAITS ||
	    retry->retry_after_seconds + pause > MAX_RETRY_AFTER_SECONDS) {
		error_set(err, "%s (the server asks for a wait of %.0f s, after %.0f s of waiting)", err->message,
			  pause, retry->retry_after_seconds);
		return error_hint(err, "run the same command later; logging in often raises a rate limit");
	}
	pause += 0.25 * jitter();
	retry->retry_after_seconds += pause;
	retry->since += pause;
	announce(retry->client, pause, err);
	return cancel_sleep(pause, err);
}

static double back_off(const struct http_retry *retry, const struct http_response *response, double maximum)
{
	/* A broken connection is first tried again at once: nothing says that the server is busy. */
	double pause = retry->failures == 1 && !response ? 0 : 0.1 * (1U << MIN(retry->failures, 10));

	return MIN(pause, maximum) * (0.5 + jitter() / 2);
}

static bool wait_within(struct http_retry *retry, double pause, double left, struct error *err)
{
	if (left <= 0)
		return false;
	announce(retry->client, MIN(pause, left), err);
	return cancel_sleep(MIN(pause, left), err);
}

bool http_retry_wait(struct http_retry *retry, const struct http_response *response, struct error *err)
{
	double now = clock_seconds(), asked = response ? retry_delay_asked(response) : -1, left, pause;
	unsigned minimum = err->errnum == EHOSTUNREACH ? 2 : MIN_TRIES;

	if (err->kind != ERROR_TRANSIENT)
		return false;
	if (err->errnum == EALREADY)
		return cancel_check(err);
	if (response && response->status == 429)
		err->errnum = EBUSY;
	if (retry->until > 0) {
		retry->failures++;
		pause = back_off(retry, response, MAX_PAUSE_WITH_DEADLINE);
		return wait_within(retry, MAX(pause, asked), retry->until - now, err);
	}
	if (asked > 0)
		return obey_retry_after(retry, asked, err);
	if (retry->failures++ == 0)
		retry->since = now;
	left = retry->since + retry_timeout(retry->client, err) - now;
	/* A request that never got its turn has waited out the whole timeout already. */
	if ((left <= 0 && retry->failures >= minimum) || (!response && err->errnum == EBUSY)) {
		struct error last = *err;

		error_set(err, "%s (tried %u times)", last.message, retry->failures);
		err->errnum = last.errnum;
		return error_hint(err, "%s", last.hint);
	}
	pause = back_off(retry, response, MAX_PAUSE);
	pause = MIN(pause, MAX(left, 0));
	announce(retry->client, pause, err);
	return cancel_sleep(pause, err);
}

void http_retry_progress(struct http_retry *retry)
{
	*retry = (struct http_retry){ .client = retry->client, .until = retry->until };
}

struct http_response *fetch_with(struct http_retry *retry, const struct http_plan *plan, struct error *err)
{
	for (unsigned renewals = 0;;) {
		SCOPED(http_request) request = { 0 };
		AUTO(http_response) *response = NULL;

		if (plan->request)
			http_request_copy(&request, plan->request);
		request.until = retry->until;
		if (!plan->prepare || plan->prepare(plan->context, &request, err))
			response = http_send(retry->client, &request, err);
		if (response && response->status < (request.no_redirects ? 400 : 300)) {
			if (!plan->accepted || plan->accepted(plan->context, response, err))
				return TAKE(response);
		} else if (response) {
			http_status_error(response, NULL, err);
			if (plan->refused && plan->refused(plan->context, response, renewals, err)) {
				if (renewals++ < MAX_RENEWALS)
					continue;
				http_status_error(response, NULL, err);
			}
		}
		if (!http_retry_wait(retry, response, err))
			return NULL;
		renewals = 0;
	}
}

struct http_response *http_fetch(struct http_client *client, const struct http_plan *plan, struct error *err)
{
	struct http_retry retry = { .client = client, .until = plan->until };

	return fetch_with(&retry, plan, err);
}

struct http_response *http_call(struct http_client *client, const struct http_plan *plan, struct buffer *body,
				size_t limit, struct error *err)
{
	struct http_retry retry = { .client = client, .until = plan->until };

	do {
		AUTO(http_response) *response = fetch_with(&retry, plan, err);

		if (!response)
			return NULL;
		buffer_truncate(body, 0);
		if (reader_all(&response->body, body, limit, err))
			return TAKE(response);
	} while (http_retry_wait(&retry, NULL, err));
	return NULL;
}
