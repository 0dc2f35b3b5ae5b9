/* Runs the jobs of a queue on one thread, with libcurl's multi interface and epoll. */
#include "queue.h"

#include <errno.h>
#include <openssl/x509.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_MULTIPLEXED 256
#define MAX_SEPARATE 32
/* A queue is sure of this many requests, whatever the other queues have taken. */
#define MIN_RUNNING 4
/* More than the first requests are added one by one, so that a host's first 429 comes before hundreds are on their way.
 */
#define FIRST_WINDOW 32
#define WIDEN_SECONDS 0.002
/* A lost packet stops all the streams of a connection, and servers limit the rate of each. */
#define STREAMS_PER_CONNECTION 32L
#define IDLE_SECONDS 30.0
#define EVENTS_AT_ONCE 64

struct job_list {
	struct job *first, *last;
};

struct http_queue {
	struct http_client *client;
	bool multiplex;

	pthread_mutex_t lock; /* for the next five */
	struct job_list added;
	bool has_thread, thread_ended, closing;
	pthread_t thread;
	int wake, epoll; /* open while there is a thread */

	/* The rest belongs to the thread. */
	CURLM *multi;
	X509_STORE *trusted; /* that verified the connections of `multi` */
	struct job_list waiting;
	struct job *running[MAX_MULTIPLEXED];
	size_t running_count, window;
	double widened_at, completed_at;
	double curl_due; /* 0: libcurl has no timer */
};

static void append(struct job_list *list, struct job_list more)
{
	if (!more.first)
		return;
	*(list->first ? &list->last->next : &list->first) = more.first;
	list->last = more.last;
}

static struct job *take_first(struct job_list *list)
{
	struct job *job = list->first;

	if (job)
		list->first = TAKE(job->next);
	return job;
}

static int on_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *known)
{
	const struct http_queue *queue = context;
	struct epoll_event event = { (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
				     { .fd = socket } };

	(void)easy, (void)known;
	if (what == CURL_POLL_REMOVE)
		epoll_ctl(queue->epoll, EPOLL_CTL_DEL, socket, NULL);
	else if (epoll_ctl(queue->epoll, EPOLL_CTL_ADD, socket, &event) != 0)
		epoll_ctl(queue->epoll, EPOLL_CTL_MOD, socket, &event);
	return 0;
}

static int on_timer(CURLM *multi, long milliseconds, void *context)
{
	(void)multi;
	((struct http_queue *)context)->curl_due = milliseconds < 0 ? 0 : clock_seconds() + (double)milliseconds / 1000;
	return 0;
}

static size_t max_running(const struct http_queue *queue)
{
	return queue->multiplex ? MAX_MULTIPLEXED : MAX_SEPARATE;
}

static void open_multi(struct http_queue *queue)
{
	queue->multi = memory_checked(curl_multi_init());
	curl_multi_setopt(queue->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
	curl_multi_setopt(queue->multi, CURLMOPT_SOCKETDATA, queue);
	curl_multi_setopt(queue->multi, CURLMOPT_TIMERFUNCTION, on_timer);
	curl_multi_setopt(queue->multi, CURLMOPT_TIMERDATA, queue);
	curl_multi_setopt(queue->multi, CURLMOPT_MAXCONNECTS, (long)max_running(queue));
	curl_multi_setopt(queue->multi, CURLMOPT_MAX_CONCURRENT_STREAMS, STREAMS_PER_CONNECTION);
	queue->window = FIRST_WINDOW;
}

static void close_multi(struct http_queue *queue)
{
	curl_multi_cleanup(TAKE(queue->multi));
	X509_STORE_free(TAKE(queue->trusted));
	queue->curl_due = 0;
}

static void give_back_room(struct host *host)
{
	pthread_mutex_lock(&host->client->lock);
	host->queued_requests--;
	host->client->queued_requests--;
	pthread_mutex_unlock(&host->client->lock);
}

/* Returns 0 when a request may go, or the seconds to wait. A host that keeps refusing gives -1: readers wait that out.
 */
static double take_room(const struct http_queue *queue, struct host *host)
{
	struct http_client *client = queue->client;
	double wait = CANCEL_CHECK_SECONDS;

	pthread_mutex_lock(&client->lock);
	if ((queue->running_count < MIN_RUNNING ||
	     client_has_room(client, client->queued_requests, host->queued_requests)) &&
	    (wait = pace_take(&host->pace, clock_seconds())) <= 0) {
		host->queued_requests++;
		client->queued_requests++;
	} else if (host->pace.refusals) {
		wait = wait > 1 ? -1 : WIDEN_SECONDS;
	}
	pthread_mutex_unlock(&client->lock);
	return wait;
}

/* libcurl does not know which CAs verified a connection, so all are closed when those change. */
static bool update_trusted(struct http_queue *queue, const struct job *job, struct error *err)
{
	struct http_tls *tls = job->range->request.tls ? job->range->request.tls : queue->client->tls;
	X509_STORE *trusted;

	if (!url_is_https(&job->chain.now) || tls->skip_verify || (queue->trusted && queue->running_count))
		return true;
	if (!(trusted = tls_trusted(tls, err)))
		return false;
	if (queue->trusted && queue->trusted != trusted) {
		close_multi(queue);
		open_multi(queue);
	}
	X509_STORE_free(queue->trusted);
	queue->trusted = trusted;
	return true;
}

static void start_first(struct http_queue *queue, struct host *host)
{
	struct job *job = take_first(&queue->waiting);
	struct error err;

	if (update_trusted(queue, job, &err) &&
	    job_begin(job, host_hold(queue->client, host->authority), queue->trusted, queue->multiplex, &err)) {
		queue->running[queue->running_count++] = job;
		curl_multi_add_handle(queue->multi, job->exchange.easy);
	} else {
		give_back_room(host);
		job_finish(job, &err);
	}
}

/* Starts the jobs that may start. Returns the seconds after which another may. */
static double start_jobs(struct http_queue *queue)
{
	while (queue->waiting.first && queue->running_count < max_running(queue)) {
		if (queue->running_count >= queue->window) {
			if (clock_seconds() < queue->widened_at + WIDEN_SECONDS)
				return WIDEN_SECONDS;
			queue->widened_at = clock_seconds();
			queue->window++;
		}
		AUTO(host) *host = host_hold(queue->client, queue->waiting.first->chain.now.authority);
		double wait = take_room(queue, host);
		struct error err;

		if (wait > 0)
			return wait;
		if (wait < 0 && !host_is_refusing(host, &err))
			job_finish(take_first(&queue->waiting), &err);
		else
			start_first(queue, host);
	}
	return CANCEL_CHECK_SECONDS;
}

static void stop_job(struct http_queue *queue, struct job *job, enum job_outcome outcome, const struct error *err)
{
	size_t i = 0;

	while (queue->running[i] != job)
		i++;
	queue->running[i] = queue->running[--queue->running_count];
	curl_multi_remove_handle(queue->multi, job->exchange.easy);
	exchange_report_speed(&job->exchange);
	give_back_room(job->exchange.host);
	if (outcome == JOB_DONE)
		queue->completed_at = clock_seconds();
	if (outcome == JOB_AGAIN) {
		struct job_list rest = queue->waiting;

		job->queued_at = clock_seconds();
		queue->waiting = (struct job_list){ job, job };
		append(&queue->waiting, rest);
	} else {
		job_finish(job, outcome == JOB_DONE ? NULL : err);
	}
}

static void collect_ended(struct http_queue *queue)
{
	const CURLMsg *message;
	struct error err;

	while ((message = curl_multi_info_read(queue->multi, &(int){ 0 }))) {
		void *context = NULL;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &context);
		struct job *job = context;

		job->exchange.result = message->data.result;
		stop_job(queue, job, job_judge(job, &err), &err);
	}
}

static bool is_wanted(const struct job *job, bool closing, struct error *err)
{
	bool wanted;

	cancel_enter(job->scope);
	wanted = cancel_check(err);
	cancel_enter(cancel_root());
	return wanted && (!closing || error_of_kind(err, ERROR_CANCELLED, "interrupted"));
}

/* Waiting behind ranges that arrive is no outage. */
static bool may_wait_on(const struct http_queue *queue, const struct job *job, struct error *err)
{
	double waited = clock_seconds() - MAX(job->queued_at, queue->completed_at);

	return waited <= request_stall_seconds(queue->client, &job->range->request) ||
	       error_of_kind(err, ERROR_TRANSIENT, "%s: no range has arrived for %.0f s", job->chain.shown, waited);
}

/* Ends the jobs that are cancelled or too slow. */
static void check_jobs(struct http_queue *queue, bool closing)
{
	struct job_list unchecked;
	struct error err;

	for (size_t i = queue->running_count; i-- > 0;) {
		struct job *job = queue->running[i];
		struct exchange *exchange = &job->exchange;

		exchange->now.waited = clock_seconds() - exchange->sent_at;
		if (is_wanted(job, closing, &err) && exchange_check_speed(exchange, exchange->stall_seconds, &err))
			continue;
		job->restarts += exchange->is_straggler;
		stop_job(queue, job,
			 job->received == job->length ? JOB_DONE
			 : exchange->is_straggler     ? JOB_AGAIN
						      : JOB_FAILED,
			 &err);
	}
	unchecked = queue->waiting;
	queue->waiting.first = NULL;
	for (struct job *job; (job = take_first(&unchecked));) {
		if (is_wanted(job, closing, &err) && may_wait_on(queue, job, &err))
			append(&queue->waiting, (struct job_list){ job, job });
		else
			job_finish(job, &err);
	}
}

static void await_events(struct http_queue *queue, double seconds)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int count, running;

	if (queue->curl_due > 0)
		seconds = MIN(seconds, queue->curl_due - clock_seconds());
	count = epoll_wait(queue->epoll, events, EVENTS_AT_ONCE, seconds > 0 ? (int)(seconds * 1000) + 1 : 0);
	for (int i = 0; i < count; i++) {
		uint32_t what = events[i].events;

		if (events[i].data.fd == queue->wake)
			eventfd_read(queue->wake, &(eventfd_t){ 0 });
		else
			curl_multi_socket_action(queue->multi, events[i].data.fd,
						 (what & ~EPOLLOUT ? CURL_CSELECT_IN : 0) |
							 (what & EPOLLOUT ? CURL_CSELECT_OUT : 0),
						 &running);
	}
	if (queue->curl_due > 0 && queue->curl_due <= clock_seconds()) {
		/* Should libcurl find that nothing is due yet, it sets no new timer. */
		queue->curl_due = queue->running_count ? clock_seconds() + WIDEN_SECONDS : 0;
		curl_multi_socket_action(queue->multi, CURL_SOCKET_TIMEOUT, 0, &running);
	}
}

/* False when the thread is to end. */
static bool take_added(struct http_queue *queue, bool has_idled, bool *closing)
{
	bool ends;

	pthread_mutex_lock(&queue->lock);
	append(&queue->waiting, queue->added);
	queue->added.first = NULL;
	*closing = queue->closing;
	ends = queue->thread_ended = !queue->waiting.first && !queue->running_count && (has_idled || *closing);
	pthread_mutex_unlock(&queue->lock);
	return !ends;
}

static void *run(void *argument)
{
	struct http_queue *queue = argument;
	double checked_at = clock_seconds(), busy_at = checked_at;
	bool closing;

	cancel_enter(cancel_root());
	open_multi(queue);
	while (take_added(queue, clock_seconds() > busy_at + IDLE_SECONDS, &closing)) {
		if (closing || clock_seconds() >= checked_at + CANCEL_CHECK_SECONDS / 2) {
			check_jobs(queue, closing);
			checked_at = clock_seconds();
		}
		if (closing)
			continue;
		double wait = start_jobs(queue);
		bool busy = queue->waiting.first || queue->running_count;

		if (busy)
			busy_at = clock_seconds();
		await_events(queue, busy ? MIN(wait, CANCEL_CHECK_SECONDS / 2) : IDLE_SECONDS);
		collect_ended(queue);
	}
	close_multi(queue);
	return NULL;
}

struct http_queue *http_queue_open(struct http_client *client, bool multiplex)
{
	struct http_queue *queue = NEW(struct http_queue);

	*queue = (struct http_queue){ .client = client, .multiplex = multiplex, .wake = -1, .epoll = -1 };
	pthread_mutex_init(&queue->lock, NULL);
	return queue;
}

static void end_thread(struct http_queue *queue)
{
	if (queue->has_thread)
		pthread_join(queue->thread, NULL);
	queue->has_thread = queue->thread_ended = false;
	if (queue->wake >= 0)
		close(queue->wake);
	if (queue->epoll >= 0)
		close(queue->epoll);
	queue->wake = queue->epoll = -1;
}

static bool ensure_thread(struct http_queue *queue)
{
	struct error ignored;

	if (queue->has_thread && !queue->thread_ended)
		return true;
	end_thread(queue);
	queue->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	queue->epoll = epoll_create1(EPOLL_CLOEXEC);
	queue->has_thread = client_start(queue->client, &ignored) &&
			    epoll_ctl(queue->epoll, EPOLL_CTL_ADD, queue->wake,
				      &(struct epoll_event){ EPOLLIN, { .fd = queue->wake } }) == 0 &&
			    thread_start(&queue->thread, run, queue, &ignored);
	return queue->has_thread;
}

bool http_queue_add(struct http_queue *queue, struct http_range *range)
{
	struct job *job = job_open(range);
	bool added;

	if (!job)
		return false;
	pthread_mutex_lock(&queue->lock);
	if ((added = !queue->closing && ensure_thread(queue))) {
		if (!queue->added.first)
			eventfd_write(queue->wake, 1);
		append(&queue->added, (struct job_list){ job, job });
	}
	pthread_mutex_unlock(&queue->lock);
	if (!added)
		job_close(job);
	return added;
}

void http_queue_close(struct http_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	if (queue->has_thread)
		eventfd_write(queue->wake, 1);
	pthread_mutex_unlock(&queue->lock);
	end_thread(queue);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}
