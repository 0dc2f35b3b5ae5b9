/* The client: its settings and its idle channels. */
#include <openssl/x509.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "net.h"

#define STALL_SECONDS 60
/* A source, its CDN and one more. A hundred channels must stay within the usual 1,024 descriptors. */
#define CONNECTIONS_PER_CHANNEL 3L
#define DEFAULT_MAX_CHANNELS 2048
/* A host that has gone silent leaves channels for the others, unless there are only a few. */
#define HOST_SHARE 4
#define MIN_HOST_CHANNELS 16

static bool seconds_from_environment(const struct http_options *options, const char *name, double *seconds,
				     struct error *err)
{
	const char *text = environment_get(options->environment, name);
	char *end;

	if (!text)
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
	pthread_cond_init(&client->channel_returned, NULL);
	client->options = *options;
	client->options.ca_file = client->ca_file = string_copy(options->ca_file);
	client->tls = http_tls_open(client, &(struct strings){ 0 }, NULL, NULL);
	client->opened = clock_seconds();
	client->stall_seconds = STALL_SECONDS;
	if (!seconds_from_environment(options, "DATABAKE_STALL_SECONDS", &client->stall_seconds, err) ||
	    !seconds_from_environment(options, "DATABAKE_RETRY_SECONDS", &client->retry_seconds, err))
		return NULL;
	return TAKE(client);
}

static void channel_close(struct channel *channel)
{
	curl_easy_cleanup(channel->easy);
	curl_multi_cleanup(channel->multi);
	X509_STORE_free(channel->trusted);
	buffer_release(&channel->spill);
	buffer_release(&channel->unread);
	free(channel->authority);
	free(channel);
}

void http_client_close(struct http_client *client)
{
	if (!client)
		return;
	http_tls_close(client->tls);
	free(client->idle.items);
	if (client->curl)
		curl_global_cleanup();
	for (size_t i = 0; i < client->hosts.count; i++)
		host_free(client->hosts.items[i]);
	free(client->hosts.items);
	netrc_release(&client->netrc);
	free(client->ca_file);
	pthread_cond_destroy(&client->channel_returned);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

double http_client_stall_seconds(const struct http_client *client)
{
	return client->stall_seconds;
}

double http_client_retry_seconds(const struct http_client *client)
{
	return client->retry_seconds;
}

bool client_start(struct http_client *client, struct error *err)
{
	bool started;

	pthread_mutex_lock(&client->lock);
	if (!client->curl && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
		client->curl = curl_version_info(CURLVERSION_NOW);
	started = client->curl != NULL;
	pthread_mutex_unlock(&client->lock);
	return started || error_set(err, "libcurl could not start");
}

static size_t max_channels(const struct http_client *client)
{
	unsigned connections = client->options.max_connections;

	return connections ? MAX(connections / CONNECTIONS_PER_CHANNEL, 1) : DEFAULT_MAX_CHANNELS;
}

bool client_has_room(const struct http_client *client, size_t in_all, size_t for_host)
{
	return in_all < max_channels(client) && for_host < MAX(max_channels(client) / HOST_SHARE, MIN_HOST_CHANNELS);
}

static struct channel *remove_idle(struct http_client *client, size_t index)
{
	struct channel **items = client->idle.items, *channel = items[index];

	memmove(items + index, items + index + 1, (--client->idle.count - index) * sizeof(*items));
	return channel;
}

/* Of those for `tls`, the most recently used that knows the host, or else the one that has been idle longest. */
static struct channel *take_idle(struct http_client *client, const struct http_tls *tls, const char *authority)
{
	size_t found = SIZE_MAX;

	for (size_t i = client->idle.count; i-- > 0;) {
		if (client->idle.items[i]->tls != tls)
			continue;
		found = i;
		if (strcmp(client->idle.items[i]->authority, authority) == 0)
			break;
	}
	return found == SIZE_MAX ? NULL : remove_idle(client, found);
}

/* With the lock held. */
static bool await_free_channel(const struct host *host, double timeout, struct error *err)
{
	struct http_client *client = host->client;

	for (double since = clock_seconds(); !client_has_room(client, client->busy_channels, host->busy_channels);) {
		if (!cancel_check(err))
			return false;
		if (clock_seconds() - since > timeout)
			return error_of_kind(err, ERROR_TRANSIENT, "all connections for %s were in use for %.0f s",
					     host->authority, timeout);
		clock_wait(&client->channel_returned, &client->lock, CANCEL_CHECK_SECONDS);
	}
	return true;
}

static struct channel *channel_open(const struct http_tls *tls, struct error *err)
{
	struct channel *channel = NEW(struct channel);

	if (!(channel->multi = curl_multi_init()) || !(channel->easy = curl_easy_init())) {
		channel_close(channel);
		error_set(err, "libcurl could not start");
		return NULL;
	}
	curl_multi_setopt(channel->multi, CURLMOPT_MAXCONNECTS, CONNECTIONS_PER_CHANNEL);
	curl_multi_setopt(channel->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, CONNECTIONS_PER_CHANNEL);
	channel->tls = tls;
	return channel;
}

/* With the lock held, and a channel free. */
static struct channel *find_channel(struct http_tls *tls, const X509_STORE *trusted, const char *authority,
				    struct error *err)
{
	struct http_client *client = tls->client;
	struct channel *channel = take_idle(client, tls, authority);

	if (channel && (!trusted || !channel->trusted || channel->trusted == trusted))
		return channel;
	if (channel)
		channel_close(channel);
	else if (client->busy_channels + client->idle.count == max_channels(client))
		channel_close(remove_idle(client, 0));
	return channel_open(tls, err);
}

struct channel *channel_take(struct http_tls *tls, X509_STORE *trusted, struct host *host, double timeout,
			     struct error *err)
{
	struct http_client *client = tls->client;
	struct channel *channel = NULL;

	pthread_mutex_lock(&client->lock);
	if (await_free_channel(host, timeout, err) && (channel = find_channel(tls, trusted, host->authority, err))) {
		client->busy_channels++;
		host->busy_channels++;
	}
	pthread_mutex_unlock(&client->lock);
	if (channel) {
		free(channel->authority);
		channel->authority = string_copy(host->authority);
		if (!channel->trusted)
			channel->trusted = TAKE(trusted);
	}
	X509_STORE_free(trusted);
	return channel;
}

void channel_return(struct host *host, struct channel *channel)
{
	struct http_client *client = host->client;

	curl_easy_reset(channel->easy);
	buffer_truncate(&channel->spill, 0);
	pthread_mutex_lock(&client->lock);
	LIST_PUSH(&client->idle, channel);
	client->busy_channels--;
	host->busy_channels--;
	pthread_cond_broadcast(&client->channel_returned);
	pthread_mutex_unlock(&client->lock);
}

void channels_close(const struct http_tls *tls)
{
	struct http_client *client = tls->client;

	pthread_mutex_lock(&client->lock);
	for (size_t i = client->idle.count; i-- > 0;)
		if (client->idle.items[i]->tls == tls)
			channel_close(remove_idle(client, i));
	pthread_mutex_unlock(&client->lock);
}
