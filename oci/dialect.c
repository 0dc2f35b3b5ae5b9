#include "dialect.h"

#include "databake/base/text.h"

/* A blob as small as a config goes in one PUT, which saves a round trip. */
#define SMALL_BLOB (16 * KiB)
#define CHUNK_FIRST (16 * MiB)
#define CHUNK_FLOOR (32 * KiB)
#define STREAK_BEFORE_GROWTH 8

#define BIT(dialect) (1U << (dialect))

void choice_begin(struct choice *choice, struct registry *registry, const struct blob_maker *maker)
{
	uint64_t asked = registry->store.options.chunk_size;
	struct method *method = &choice->method;

	*choice = (struct choice){ .registry = registry, .blob_size = maker->size };
	pthread_mutex_lock(&registry->lock);
	*method = registry->method;
	pthread_mutex_unlock(&registry->lock);
	if (!method->chunk_size) {
		method->dialect = asked ? DIALECT_CHUNKS : DIALECT_STREAM;
		method->chunk_size = method->chunk_ceiling = asked ? asked : CHUNK_FIRST;
		if (maker->has_digest && maker->size <= MIN(SMALL_BLOB, method->chunk_size))
			method->dialect = DIALECT_WHOLE;
	}
	if (registry->vendor->no_chunks)
		choice->refused = BIT(DIALECT_CHUNKS);
	if (registry->vendor->no_chunks && method->dialect == DIALECT_CHUNKS) {
		registry_say_once(registry, REPORT_NOTICE, "%s takes no chunks, so --chunk-size is ignored",
				  registry->vendor->name);
		method->dialect = DIALECT_STREAM;
	}
}

static uint64_t smallest_chunk(const struct choice *choice)
{
	const struct vendor *vendor = choice->registry->vendor;
	uint64_t minimum = MAX(choice->min_chunk_size, vendor->min_chunk_size);

	return vendor->max_chunks ? MAX(minimum, choice->blob_size / vendor->max_chunks + 1) : minimum;
}

uint64_t choice_request_size(const struct choice *choice)
{
	struct registry *registry = choice->registry;
	uint64_t maximum = registry->vendor->max_chunk_size, wanted = choice->method.chunk_size;
	uint64_t size = MAX(maximum ? MIN(wanted, maximum) : wanted, smallest_chunk(choice));

	if (choice->method.dialect != DIALECT_CHUNKS)
		return choice->blob_size;
	if (size != wanted && wanted == registry->store.options.chunk_size)
		registry_say_once(registry, REPORT_NOTICE, "sending chunks of %s, as %s demands",
				  text_of_size(size).text, registry->vendor->name);
	return MIN(size, choice->blob_size);
}

static void adopt(struct choice *choice, enum dialect dialect, const struct error *cause)
{
	static const char *const names[] = { "one stream", "one PUT", "chunks" };
	struct registry *registry = choice->registry;

	report_detail(registry->store.options.report, "%s", cause->message);
	if (dialect != choice->method.dialect)
		registry_say_once(registry, REPORT_NOTICE, "%s did not take a blob as %s; trying %s",
				  registry->store.reference.host, names[choice->method.dialect], names[dialect]);
	choice->method.dialect = dialect;
	choice->adapted = true;
	choice->streak = 0;
}

bool choice_next_dialect(struct choice *choice, struct error *err)
{
	choice->refused |= BIT(choice->method.dialect);
	for (enum dialect next = DIALECT_STREAM; next <= DIALECT_CHUNKS; next++) {
		if (!(choice->refused & BIT(next))) {
			adopt(choice, next, err);
			return true;
		}
	}
	err->kind = ERROR_FAILED;
	error_wrap(err, "the registry takes a blob of %s neither as a stream, in one PUT nor in chunks",
		   text_of_size(choice->blob_size).text);
	return !err->hint[0] && error_hint(err, "if it or a proxy before it limits sizes, lower --max-layer-size");
}

bool choice_shrink(struct choice *choice, uint64_t size, bool certain, const struct error *cause)
{
	uint64_t smaller = CHUNK_FIRST;

	/* Limits are round numbers, so a power of two is the likeliest fit. */
	while (smaller >= size && smaller > CHUNK_FLOOR)
		smaller /= 2;
	smaller = MAX(MIN(smaller, choice->method.chunk_ceiling), smallest_chunk(choice));
	if (smaller >= size || choice->refused & BIT(DIALECT_CHUNKS))
		return false;
	choice->method.chunk_size = smaller;
	if (certain)
		choice->method.chunk_ceiling = smaller;
	adopt(choice, DIALECT_CHUNKS, cause);
	return true;
}

void choice_rule_out_large(struct choice *choice)
{
	choice->refused |= BIT(DIALECT_STREAM) | BIT(DIALECT_WHOLE);
}

/* A minute of trouble must not leave the rest of a terabyte to go up in crumbs. */
void choice_chunk_arrived(struct choice *choice)
{
	struct method *method = &choice->method;

	choice->growing = ++choice->streak >= STREAK_BEFORE_GROWTH && 2 * method->chunk_size <= method->chunk_ceiling;
	if (choice->growing) {
		method->chunk_size *= 2;
		choice->streak = 0;
		choice->adapted = true;
	}
}

bool choice_end_trial(struct choice *choice)
{
	if (!choice->growing)
		return false;
	choice->growing = false;
	choice->method.chunk_ceiling = choice->method.chunk_size /= 2;
	return true;
}

void choice_share(const struct choice *choice)
{
	struct registry *registry = choice->registry;

	if (!choice->adapted || choice->blob_size <= SMALL_BLOB)
		return;
	pthread_mutex_lock(&registry->lock);
	registry->method = choice->method;
	/* A size on trial has proved nothing yet. */
	if (choice->growing)
		registry->method.chunk_size /= 2;
	pthread_mutex_unlock(&registry->lock);
}
