/* The client: its settings and its idle channels. */
#include <string.h>

#include "databake/base/cancel.h"
#include "net.h"

#define STALL_SECONDS 60
/* A source, its CDN and one more. A hundred channels must stay within the usual 1,024 descriptors. */
#define CONNECTIONS_PER_CHANNEL 3L
#define ANSWERED_LIMIT 1024

static bool seconds_from_environment(const char *name, double *seconds, struct error *err)
{
	const char *text = getenv(name);
	char *end;

	if (!text || !*text)
		return true;
	*seconds = strtod(text, &end);
	if (*end || !(*seconds > 0 && *seconds <= 1e6))
		return error_of_kind(err, ERROR_USAGE, "%s is \"%s\", not a number of seconds above 0", name, text);
	return true;
}

struct http_client *http_client_open(const struct http_options *options, struct error *err)
{
	AUTO(http_client) *client = NEW(struct http_client);

	pthread_mutex_init(&client->lock, NULL);
	client->options = *options;
	client->options.ca_file = client->ca_file = string_copy(options->ca_file);
	client->tls = http_tls_open(&(struct strings){ 0 }, NULL, NULL);
	client->opened = clock_seconds();
	client->stall_seconds = STALL_SECONDS;
	if (!seconds_from_environment("DATABAKE_STALL_SECONDS", &client->stall_seconds, err) ||
	    !seconds_from_environment("DATABAKE_RETRY_SECONDS", &client->retry_seconds, err))
		return NULL;
	return TAKE(client);
}

static void channel_close(struct channel *channel)
{
	curl_easy_cleanup(channel->easy);
	curl_multi_cleanup(channel->multi);
	buffer_release(&channel->spill);
	buffer_release(&channel->unread);
	free(channel->authority);
	free(channel);
}

void http_client_close(struct http_client *client)
{
	if (!client)
		return;
	for (size_t i = 0; i < client->idle.count; i++)
		channel_close(client->idle.items[i]);
	free(client->idle.items);
	http_tls_close(client->tls);
	if (client->curl_ready)
		curl_global_cleanup();
	strings_release(&client->answered);
	netrc_release(&client->netrc);
	free(client->ca_file);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

const struct http_options *http_client_options(const struct http_client *client)
{
	return &client->options;
}

double http_client_stall_seconds(const struct http_client *client)
{
	return client->stall_seconds;
}

double http_client_retry_seconds(const struct http_client *client)
{
	return client->retry_seconds;
}

/* The most recently used channel that knows the host; failing that, the one that has been idle longest. */
static struct channel *take_idle(struct http_client *client, const char *authority)
{
	struct channel **items = client->idle.items, *channel;
	size_t i = client->idle.count;

	if (i == 0)
		return NULL;
	do
		channel = items[--i];
	while (i > 0 && strcmp(channel->authority, authority) != 0);
	memmove(items + i, items + i + 1, (--client->idle.count - i) * sizeof(*items));
	return channel;
}

struct channel *channel_take(struct http_client *client, const char *authority, struct error *err)
{
	struct channel *channel;
	bool ready;

	pthread_mutex_lock(&client->lock);
	if (!client->curl_ready)
		client->curl_ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
	ready = client->curl_ready;
	channel = take_idle(client, authority);
	pthread_mutex_unlock(&client->lock);

	if (!channel) {
		channel = NEW(struct channel);
		if (!ready || !(channel->multi = curl_multi_init()) || !(channel->easy = curl_easy_init())) {
			channel_close(channel);
			error_set(err, "libcurl could not start");
			return NULL;
		}
		curl_multi_setopt(channel->multi, CURLMOPT_MAXCONNECTS, CONNECTIONS_PER_CHANNEL);
	}
	free(channel->authority);
	channel->authority = string_copy(authority);
	return channel;
}

void channel_return(struct http_client *client, struct channel *channel)
{
	curl_easy_reset(channel->easy);
	buffer_truncate(&channel->spill, 0);
	pthread_mutex_lock(&client->lock);
	LIST_PUSH(&client->idle, channel);
	pthread_mutex_unlock(&client->lock);
}

void client_note_answer(struct http_client *client, const char *authority)
{
	pthread_mutex_lock(&client->lock);
	if (client->answered.count < ANSWERED_LIMIT && !strings_contain(&client->answered, authority))
		strings_add(&client->answered, authority);
	pthread_mutex_unlock(&client->lock);
}

bool client_was_answered(struct http_client *client, const char *authority)
{
	bool answered;

	pthread_mutex_lock(&client->lock);
	answered = strings_contain(&client->answered, authority);
	pthread_mutex_unlock(&client->lock);
	return answered;
}
