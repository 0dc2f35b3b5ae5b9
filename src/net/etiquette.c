/*
 * What a guest owes a web server: it hands back the cookies that the server set, and keeps its requests at one time to
 * what the server takes. Many servers refuse the surplus with a bare 403, which looks like a dead link.
 */
#include "databake/base/cancel.h"
#include "net.h"

/* With no transfer waited for in this long, those in flight are held by callers who may themselves be waiting. */
#define IDLE_SECONDS 2.0
/* The bound grows by one after this many rounds of requests without a refusal. */
#define ROUNDS_PER_RAISE 8
/* After this many, a 403 is taken at its word, or a list of expired links would be asked for one link at a time. */
#define MAX_LONE_REFUSALS 32

static void lock_jar(CURL *easy, curl_lock_data data, curl_lock_access access, void *context)
{
	(void)easy, (void)access;
	if (data == CURL_LOCK_DATA_COOKIE || data == CURL_LOCK_DATA_SHARE)
		pthread_mutex_lock(&((struct etiquette *)context)->jar_lock);
}

static void unlock_jar(CURL *easy, curl_lock_data data, void *context)
{
	(void)easy;
	if (data == CURL_LOCK_DATA_COOKIE || data == CURL_LOCK_DATA_SHARE)
		pthread_mutex_unlock(&((struct etiquette *)context)->jar_lock);
}

static void open_jar(struct etiquette *self)
{
	pthread_mutexattr_t recursive;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&self->jar_lock, &recursive);
	pthread_mutexattr_destroy(&recursive);
	self->jar = memory_checked(curl_share_init());
	curl_share_setopt(self->jar, CURLSHOPT_LOCKFUNC, lock_jar);
	curl_share_setopt(self->jar, CURLSHOPT_UNLOCKFUNC, unlock_jar);
	curl_share_setopt(self->jar, CURLSHOPT_USERDATA, self);
	curl_share_setopt(self->jar, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE);
}

void etiquette_release(struct etiquette *self)
{
	if (!self->jar)
		return;
	curl_share_cleanup(self->jar);
	pthread_mutex_destroy(&self->jar_lock);
}

bool etiquette_enter(struct host *host, const struct http_request *request, struct admission *admission,
		     struct error *err)
{
	struct etiquette *self = &host->etiquette;
	bool ok = true;

	pthread_mutex_lock(&host->client->lock);
	if (!self->jar) {
		open_jar(self);
		self->bound = request->web_requests;
	}
	while (ok && !request->jumps_queue && self->in_flight >= self->bound &&
	       clock_seconds() - self->driven_at < IDLE_SECONDS) {
		clock_wait(&host->client->channel_returned, &host->client->lock, CANCEL_CHECK_SECONDS);
		ok = cancel_check(err);
	}
	if (ok) {
		*admission = (struct admission){ .max_requests = request->web_requests,
						 .number = ++self->admitted,
						 .beside = self->in_flight++,
						 .bound = self->bound };
		self->driven_at = clock_seconds();
	}
	pthread_mutex_unlock(&host->client->lock);
	return ok;
}

void etiquette_leave(struct host *host)
{
	pthread_mutex_lock(&host->client->lock);
	host->etiquette.in_flight--;
	pthread_cond_broadcast(&host->client->channel_returned);
	pthread_mutex_unlock(&host->client->lock);
}

/* The requests that were on their way when the bound was last lowered tell nothing new. */
static void lower_bound(struct etiquette *self, const struct admission *admission)
{
	self->answered = 0;
	if (admission->number <= self->lowered_at)
		return;
	self->bound = MAX(MIN(self->bound, MAX(self->in_flight, admission->beside + 1)) / 2, 1);
	self->lowered_at = self->admitted;
}

bool etiquette_note_reply(struct host *host, const struct admission *admission, int status)
{
	struct etiquette *self = &host->etiquette;
	bool is_overload = status == 403 || status == 429 || status == 503;

	pthread_mutex_lock(&host->client->lock);
	if (status == 403 && self->lone_refusals >= MAX_LONE_REFUSALS) {
		is_overload = false;
	} else if (is_overload && admission->bound > 1 && (admission->beside || self->admitted > admission->number)) {
		lower_bound(self, admission);
	} else if (is_overload) {
		is_overload = false;
		if (status == 403 && ++self->lone_refusals == MAX_LONE_REFUSALS)
			self->bound = admission->max_requests;
	} else if (self->bound < admission->max_requests && ++self->answered >= ROUNDS_PER_RAISE * self->bound) {
		self->bound++;
		self->answered = 0;
	}
	pthread_mutex_unlock(&host->client->lock);
	return is_overload;
}

void etiquette_use_jar(struct host *host, CURL *easy)
{
	curl_easy_setopt(easy, CURLOPT_SHARE, host->etiquette.jar);
	curl_easy_setopt(easy, CURLOPT_COOKIEFILE, "");
}

/* curl_easy_reset of libcurl 7.88 leaks the list of cookie files, so the list is emptied here. */
void etiquette_put_jar_back(CURL *easy)
{
	curl_easy_setopt(easy, CURLOPT_COOKIEFILE, NULL);
	curl_easy_setopt(easy, CURLOPT_SHARE, NULL);
}

void etiquette_list_cookies(CURL *easy, struct strings *values)
{
	struct curl_slist *cookies = NULL;

	curl_easy_getinfo(easy, CURLINFO_COOKIELIST, &cookies);
	for (const struct curl_slist *cookie = cookies; cookie; cookie = cookie->next)
		strings_add(values, strrchr(cookie->data, '\t') + 1);
	curl_slist_free_all(cookies);
}
