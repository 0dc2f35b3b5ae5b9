/* What a client knows of each host, and whose turn it is to send to one. */
#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "net.h"

#define HOSTS_KEPT 1024
#define FIRST_USUAL_STEP 0.5
/* Of the newest sample in the usual time of a step. */
#define STEP_WEIGHT 0.125

void host_free(struct host *host)
{
	etiquette_release(&host->etiquette);
	pthread_cond_destroy(&host->turn);
	free(host->authority);
	free(host);
}

static void forget_unused(struct http_client *client)
{
	size_t kept = 0;

	for (size_t i = 0; i < client->hosts.count; i++) {
		if (client->hosts.items[i]->users)
			client->hosts.items[kept++] = client->hosts.items[i];
		else
			host_free(client->hosts.items[i]);
	}
	client->hosts.count = kept;
}

static struct host *find_host(struct http_client *client, const char *authority)
{
	struct host *host;

	for (size_t i = 0; i < client->hosts.count; i++)
		if (strcmp(client->hosts.items[i]->authority, authority) == 0)
			return client->hosts.items[i];
	if (client->hosts.count >= HOSTS_KEPT)
		forget_unused(client);
	host = NEW(struct host);
	host->client = client;
	host->authority = string_copy(authority);
	host->usual_step = FIRST_USUAL_STEP;
	pthread_cond_init(&host->turn, NULL);
	LIST_PUSH(&client->hosts, host);
	return host;
}

struct host *host_hold(struct http_client *client, const char *authority)
{
	struct host *host;

	pthread_mutex_lock(&client->lock);
	host = find_host(client, authority);
	host->users++;
	pthread_mutex_unlock(&client->lock);
	return host;
}

void host_release(struct host *host)
{
	if (host)
		host->users--;
}

void host_note_reply(struct host *host, const struct http_response *response, double sent_at)
{
	double asked = response->status == 429 ? retry_delay_asked(response) : -1;

	host->answered = true;
	pthread_mutex_lock(&host->client->lock);
	if (response->status == 429)
		pace_note_refusal(&host->pace, clock_seconds(), sent_at, asked);
	else
		pace_note_answer(&host->pace, sent_at);
	pthread_mutex_unlock(&host->client->lock);
}

void host_note_step(struct host *host, double seconds)
{
	/* A sample that another thread overwrites is no loss. */
	host->usual_step = host->usual_step * (1 - STEP_WEIGHT) + seconds * STEP_WEIGHT;
}

bool http_is_rate_limited(struct http_client *client, const char *url)
{
	SCOPED(url) parsed = { 0 };
	bool is_limited;

	if (!url_parse(&parsed, url, &(struct error){ 0 }))
		return false;
	pthread_mutex_lock(&client->lock);
	is_limited = find_host(client, parsed.authority)->pace.rate > 0;
	pthread_mutex_unlock(&client->lock);
	return is_limited;
}

bool host_is_refusing(const struct host *host, struct error *err)
{
	error_of_kind(err, ERROR_TRANSIENT, "%s refuses requests with 429 Too Many Requests", host->authority);
	err->errnum = EBUSY;
	return error_hint(err, "run the same command later; logging in often raises a rate limit");
}

/* Waiting behind requests that the host answers is no outage. */
static bool may_wait_on(const struct host *host, const struct http_request *request, double since, struct error *err)
{
	double until = request->until;

	if (!host->pace.refusals)
		return cancel_check(err);
	if (until <= 0)
		until = MAX(since, host->pace.asked_until) + quota_timeout(host->client);
	return cancel_check(err) && (clock_seconds() < until || host_is_refusing(host, err));
}

/* Only the first in line watches the clock, or hundreds of threads would wake for each turn. */
bool host_await_turn(struct host *host, const struct http_request *request, struct error *err)
{
	pthread_mutex_t *lock = &host->client->lock;
	double since = clock_seconds(), wait = 1;
	bool is_first = false;

	if (request->despite_cancel)
		return true;
	pthread_mutex_lock(lock);
	for (;;) {
		if (!host->has_first)
			host->has_first = is_first = true;
		if ((is_first && (wait = pace_take(&host->pace, clock_seconds())) <= 0) ||
		    !may_wait_on(host, request, since, err))
			break;
		if (is_first) {
			pthread_mutex_unlock(lock);
			cancel_sleep(MIN(wait, CANCEL_CHECK_SECONDS / 4), err);
			pthread_mutex_lock(lock);
		} else {
			clock_wait(&host->turn, lock, CANCEL_CHECK_SECONDS);
		}
	}
	if (is_first) {
		host->has_first = false;
		pthread_cond_signal(&host->turn);
	}
	pthread_mutex_unlock(lock);
	return wait <= 0;
}
