#include "mirrors.h"

#include "databake/base/cancel.h"
#include "hosts_file.h"
#include "registry.h"

/* For retries at one mirror. The next host is a better hope than more of them. */
#define RETRY_SECONDS 1.0
/* A mirror that fails is passed over, for twice as long each time. */
#define PAUSE_MIN_SECONDS 15.0
#define PAUSE_MAX_SECONDS 600.0

struct mirror {
	struct store *store;
	double pause, paused_until;
	bool used; /* since its last pause began */
};

struct mirrors {
	struct store *registry;
	struct registry_hosts hosts;
	pthread_mutex_t lock; /* guards all but the stores */
	struct mirror *items;
	size_t count;
};

struct mirrors *mirrors_open(struct store *registry)
{
	const struct reference *name = &registry->reference;
	struct store_options options = registry->options;
	struct mirrors *self = NEW(struct mirrors);
	struct error err = { 0 };

	if (!registry_hosts_read(&self->hosts, options.hosts_dir, name->host, &err)) {
		report_warning(options.report, "%s; going on without it", err.message);
		registry_hosts_release(&self->hosts);
	}
	registry_use_host(registry, &self->hosts.server, name->host);
	pthread_mutex_init(&self->lock, NULL);
	self->registry = registry;
	self->count = self->hosts.mirrors.count;
	self->items = memory_zeroed(self->count + 1, sizeof(*self->items));
	options.credentials_host = name->host;
	for (size_t i = 0; i < self->count; i++) {
		const struct registry_host *host = &self->hosts.mirrors.items[i];

		self->items[i].store = registry_open(
			&(struct reference){ .host = host->authority, .repository = name->repository }, &options);
		registry_use_host(self->items[i].store, host, name->host);
	}
	return self;
}

void mirrors_close(struct mirrors *mirrors)
{
	if (!mirrors)
		return;
	for (size_t i = 0; i < mirrors->count; i++)
		store_close(mirrors->items[i].store);
	registry_hosts_release(&mirrors->hosts);
	pthread_mutex_destroy(&mirrors->lock);
	free(mirrors->items);
	free(mirrors);
}

/* Gives the count of mirrors for the registry itself. */
static size_t choose_from(struct mirrors *self, size_t first)
{
	pthread_mutex_lock(&self->lock);
	while (first < self->count && clock_seconds() < self->items[first].paused_until)
		first++;
	self->items[first].used = true;
	pthread_mutex_unlock(&self->lock);
	return first;
}

struct store *mirrors_choose(struct mirrors *mirrors)
{
	size_t chosen = choose_from(mirrors, 0);

	return chosen < mirrors->count ? mirrors->items[chosen].store : mirrors->registry;
}

/* False if it has not been used since it was last passed over. */
static bool pass_over(struct mirrors *self, struct mirror *mirror, double least, const char *why)
{
	pthread_mutex_lock(&self->lock);
	bool used = mirror->used;
	double now = clock_seconds();

	if (used) {
		bool recovered = now > mirror->paused_until + PAUSE_MAX_SECONDS;

		mirror->pause = MIN(MAX(recovered ? 0 : 2 * mirror->pause, least), PAUSE_MAX_SECONDS);
		mirror->paused_until = now + mirror->pause;
		mirror->used = false;
		report_warning(self->registry->options.report, "passing over the mirror %s for %.0f s: %s",
			       mirror->store->reference.host, mirror->pause, why);
	}
	pthread_mutex_unlock(&self->lock);
	return used;
}

/* It is not known which of them it was, so the first that is in use takes the blame. */
bool mirrors_report_damage(struct mirrors *mirrors)
{
	for (size_t i = 0; i < mirrors->count; i++)
		if (pass_over(mirrors, &mirrors->items[i], PAUSE_MAX_SECONDS, "it has served wrong bytes"))
			return true;
	return false;
}

struct mirrored {
	struct reader reader;
	struct mirrors *mirrors;
	struct descriptor blob;
	struct byte_range rest;
	double until;
	size_t host;
	struct reader *input;
};

/* True if the failure was a mirror's, and the next host is now due. */
static bool move_on(struct mirrored *self, const struct error *failure)
{
	if (self->host == self->mirrors->count || failure->kind == ERROR_CANCELLED)
		return false;
	pass_over(self->mirrors, &self->mirrors->items[self->host++], PAUSE_MIN_SECONDS, failure->message);
	return true;
}

static bool open_input(struct mirrored *self, struct error *err)
{
	struct mirrors *mirrors = self->mirrors;
	struct store *registry = mirrors->registry;
	struct byte_range rest = self->rest;

	reader_close(TAKE(self->input));
	do {
		self->host = choose_from(mirrors, self->host);
		if (self->host < mirrors->count)
			self->input = registry_read_range(mirrors->items[self->host].store, &self->blob, rest.offset,
							  rest.length, clock_seconds() + RETRY_SECONDS, err);
		else if (self->until > 0)
			self->input =
				registry_read_range(registry, &self->blob, rest.offset, rest.length, self->until, err);
		else
			self->input = registry->ops->read_blob(registry, &self->blob, rest.offset, rest.length, err);
	} while (!self->input && move_on(self, err));
	return self->input != NULL;
}

static ssize_t read_mirrored(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct mirrored *self = (struct mirrored *)reader;
	ssize_t got = -1;

	while (self->input && (got = reader_read(self->input, data, size, err)) < 0)
		if (!move_on(self, err) || !open_input(self, err))
			return -1;
	if (got > 0)
		self->rest =
			(struct byte_range){ self->rest.offset + (uint64_t)got, self->rest.length - (uint64_t)got };
	return got;
}

static void close_mirrored(struct reader *reader)
{
	reader_close(((struct mirrored *)reader)->input);
	free(reader);
}

struct reader *mirrors_read(struct mirrors *mirrors, const struct descriptor *blob, struct byte_range range,
			    double until, struct error *err)
{
	struct mirrored *self = NEW(struct mirrored);
	AUTO(reader) *reader = &self->reader;

	*self = (struct mirrored){ { read_mirrored, close_mirrored }, mirrors, *blob, range, until };
	return open_input(self, err) ? TAKE(reader) : NULL;
}
