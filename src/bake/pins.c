/*
 * A source's sum is that of one hash for each file, so any order, and any split between shards, gives the same sum.
 * Files fall into buckets by name. A local file keeps each bucket's sum with a digest of its files' versions, so a
 * build reads only the buckets in which something has changed.
 */
#include "pins.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "shard/plan.h"

#define BUCKET_LIMIT 4096
#define READ_STEP (128 * KiB)
/* Below this size, with each file counted as at least a page, reading the files is as quick as saving their sums. */
#define MIN_WEIGHT_TO_SAVE (8 * MiB)

/* The file of saved sums is an array of these. */
struct saved_sum {
	struct digest versions, sum;
};

struct bucket {
	struct saved_sum sums;
	bool skipped, untrusted;
};

struct hashing {
	struct entries files;
	struct bucket *buckets;
	size_t count; /* of buckets */
	pthread_mutex_t lock;
};

static void hashing_release(struct hashing *hashing)
{
	entries_release(&hashing->files);
	free(hashing->buckets);
}

static void add_digest(struct digest *sum, struct digest more)
{
	unsigned carry = 0;

	for (size_t i = DIGEST_SIZE; i--; carry >>= 8) {
		carry += sum->bytes[i] + more.bytes[i];
		sum->bytes[i] = (uint8_t)carry;
	}
}

static uint64_t pinned_version(const struct entry *entry)
{
	return entry->source && entry->source->pin ? entry->source->pin(entry) : entry->version;
}

/* Lock files hold the result, so it must never change. The entries' hashes are summed, as their order is not fixed. */
static void pin_listing(struct source_pin *pin, const struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		const struct entry *entry = entries->items[i];
		uint64_t size = entry->size == SIZE_UNKNOWN ? 0 : entry->size;
		struct sha256 hash;

		pin->files += entry->type == ENTRY_FILE;
		pin->bytes += size;
		sha256_begin(&hash);
		sha256_add_text(&hash, entry->origin);
		sha256_add_number(&hash, size);
		sha256_add_number(&hash, pin->local ? 0 : pinned_version(entry));
		if (entry->type == ENTRY_SYMLINK)
			sha256_add_text(&hash, entry->target);
		else if (entry->sha256)
			sha256_add(&hash, entry->sha256, DIGEST_SIZE);
		add_digest(&pin->listing, sha256_end(&hash));
	}
}

static uint64_t hash_of_name(const struct entry *file)
{
	return hash64(file->origin, strlen(file->origin));
}

static struct bucket *bucket_of(const struct hashing *hashing, const struct entry *file)
{
	return &hashing->buckets[hash_of_name(file) % hashing->count];
}

static bool hash_file(void *context, size_t index, struct error *err)
{
	struct hashing *hashing = context;
	struct entry *file = hashing->files.items[index];
	struct bucket *bucket = bucket_of(hashing, file);
	AUTO(reader) *reader = bucket->skipped ? NULL : source_read(file, err);
	char bytes[READ_STEP];
	struct sha256 hash;
	struct digest digest;
	ssize_t got;

	if (!reader)
		return bucket->skipped;
	sha256_begin(&hash);
	sha256_add_text(&hash, file->origin);
	while ((got = cancel_check(err) ? reader_read(reader, bytes, sizeof(bytes), err) : -1) > 0)
		sha256_add(&hash, bytes, (size_t)got);
	digest = sha256_end(&hash);
	pthread_mutex_lock(&hashing->lock);
	add_digest(&bucket->sums.sum, digest);
	bucket->untrusted |= !source_versions_hold(&(struct entries){ &file, 1 });
	pthread_mutex_unlock(&hashing->lock);
	return got == 0;
}

static void sum_versions(struct hashing *hashing)
{
	for (size_t i = 0; i < hashing->files.count; i++) {
		const struct entry *file = hashing->files.items[i];
		struct bucket *bucket = bucket_of(hashing, file);
		struct sha256 hash;

		sha256_begin(&hash);
		sha256_add_text(&hash, file->origin);
		sha256_add_number(&hash, file->version);
		add_digest(&bucket->sums.versions, sha256_end(&hash));
		bucket->untrusted |= !file->version;
	}
}

static char *saved_sums_path(const struct input *input, const char *dir)
{
	AUTO_FREE char *from = source_local_path(input->options, input->options->from), *path = file_absolute(from);
	struct sha256 hash;
	struct digest digest;

	sha256_begin(&hash);
	sha256_add_text(&hash, path);
	listing_fingerprint(input->listing, &hash);
	digest = sha256_end(&hash);
	return string_format("%s/%s", dir, digest_format(&digest).text + DIGEST_HEX_OFFSET);
}

static void load_sums(struct hashing *hashing, const char *path, struct buffer *saved)
{
	const size_t size = hashing->count * sizeof(struct saved_sum);

	if (!file_read(path, saved, size, &(struct error){ 0 }) || saved->size != size) {
		buffer_truncate(saved, 0);
		buffer_extend(saved, size);
	}
	for (size_t i = 0; i < hashing->count; i++) {
		const struct saved_sum *known = (const struct saved_sum *)saved->data + i;
		struct bucket *bucket = &hashing->buckets[i];

		if (!bucket->untrusted && digest_equal(&known->versions, &bucket->sums.versions)) {
			bucket->sums.sum = known->sum;
			bucket->skipped = true;
		}
	}
}

static void save_sums(const struct settings *settings, const struct hashing *hashing, const char *path,
		      struct buffer *saved)
{
	struct error err;
	bool changed = false;

	for (size_t i = 0; i < hashing->count; i++) {
		if (!hashing->buckets[i].skipped && !hashing->buckets[i].untrusted) {
			((struct saved_sum *)saved->data)[i] = hashing->buckets[i].sums;
			changed = true;
		}
	}
	if (changed && !(file_make_dirs(settings->environment->content_pins.cache, 0700, &err) &&
			 file_replace(path, saved->data, saved->size, 0600, &err)))
		report_detail(settings->report, "the hashes for the lock file are not kept: %s", err.message);
}

static bool hash_files(const struct settings *settings, struct input *input, struct hashing *hashing, struct error *err)
{
	const struct content_pin_options *options = &settings->environment->content_pins;
	struct content_pin *pin = &input->pin.content;
	bool is_large = input->pin.bytes + input->pin.files * 4 * KiB >= MIN_WEIGHT_TO_SAVE;
	AUTO_FREE char *path = options->cache && is_large ? saved_sums_path(input, options->cache) : NULL;
	SCOPED(buffer) saved = { 0 };

	hashing->count = hashing->files.count > 1 && path ? BUCKET_LIMIT : 1;
	hashing->buckets = memory_zeroed(hashing->count, sizeof(*hashing->buckets));
	if (path)
		sum_versions(hashing);
	if (path && !settings->options->no_cache)
		load_sums(hashing, path, &saved);
	if (!pool_each(settings->jobs, hashing->files.count, hash_file, hashing, err))
		return false;
	for (size_t i = 0; i < hashing->count; i++)
		add_digest(&pin->sum, hashing->buckets[i].sums.sum);
	if (saved.size && !settings->options->dry_run)
		save_sums(settings, hashing, path, &saved);
	return true;
}

/* A file with a `sha256` is pinned by that. */
static bool pin_entries(const struct settings *settings, struct input *input, const struct entries *entries,
			struct entries *to_hash, struct error *err)
{
	const struct source *source = input->source;
	struct content_pin *pin = &input->pin.content;

	for (size_t i = 0; i < entries->count; i++) {
		struct entry *file = entries->items[i];
		const char *hint;

		if (file->type != ENTRY_FILE || file->sha256)
			continue;
		if (settings->environment->content_pins.strict && source->unpinned && (hint = source->unpinned(file))) {
			AUTO_FREE char *name = source_describe(file);

			error_set(err, "--locked cannot tell whether %s has changed", name);
			return error_hint(err, "%s", hint);
		}
		if (source->identity)
			pin->identity += hash64_pair(hash_of_name(file), source->identity(file));
		if (file->size &&
		    (pin->scope == PIN_ALL ||
		     (pin->scope == PIN_SHARE && hash_of_name(file) % settings->shard_count == settings->shard_index)))
			LIST_PUSH(to_hash, file);
	}
	return true;
}

static bool pin_content(const struct settings *settings, struct input *input, struct error *err)
{
	enum pin_scope scope = settings->environment->content_pins.scope;
	SCOPED(hashing) hashing = { .lock = PTHREAD_MUTEX_INITIALIZER };

	if (input->source->local && !input->source->once)
		input->pin.content.scope = scope == PIN_SHARE && !settings->shard_count ? PIN_ALL : scope;
	return pin_entries(settings, input, &listing_placed(input->listing)->entries, &hashing.files, err) &&
	       pin_entries(settings, input, &listing_held(input->listing)->entries, &hashing.files, err) &&
	       (!hashing.files.count || hash_files(settings, input, &hashing, err));
}

bool pins_compute(struct inputs *inputs, const struct settings *settings, struct error *err)
{
	if (!settings->environment->on_pins && !settings->shard_count)
		return true;
	report_phase(settings->report, "pinning", 0);
	for (size_t i = 0; i < inputs->count; i++) {
		struct input *input = &inputs->items[i];

		pin_listing(&input->pin, &listing_placed(input->listing)->entries);
		pin_listing(&input->pin, &listing_held(input->listing)->entries);
		if (input->source && !pin_content(settings, input, err))
			return false;
	}
	return true;
}

bool pins_report(const struct inputs *inputs, const struct build_environment *environment, struct error *err)
{
	AUTO_FREE struct source_pin *pins = memory_zeroed(inputs->count, sizeof(*pins));

	for (size_t i = 0; i < inputs->count; i++)
		pins[i] = inputs->items[i].pin;
	return !environment->on_pins || environment->on_pins(environment->pins_context, pins, inputs->count, err);
}

json_t *pins_to_json(const struct inputs *inputs)
{
	json_t *pins = json_array();

	for (size_t i = 0; i < inputs->count; i++) {
		const struct content_pin *pin = &inputs->items[i].pin.content;

		json_array_append_new(pins, json_pack("{s:i, s:s, s:o}", "scope", pin->scope, "sum",
						      digest_format(&pin->sum).text, "identity",
						      json_sprintf("%" PRIu64, pin->identity)));
	}
	return pins;
}

static struct content_pin pin_of_note(const json_t *note, size_t source)
{
	const json_t *json = json_array_get(json_object_get(note, "contents"), source);
	struct content_pin pin = { PIN_NOTHING };

	if (digest_parse(&pin.sum, plan_text(json, "sum")) && text_to_u64(plan_text(json, "identity"), &pin.identity))
		pin.scope = (enum pin_scope)MIN(plan_number(json, "scope"), PIN_ALL);
	return pin;
}

bool pins_join(struct inputs *inputs, json_t *const *notes, unsigned shards, struct error *err)
{
	for (size_t i = 0; i < inputs->count; i++) {
		struct content_pin *pin = &inputs->items[i].pin.content;

		*pin = pin_of_note(notes[0], i);
		for (unsigned shard = 1; shard < shards; shard++) {
			struct content_pin other = pin_of_note(notes[shard], i);

			if (other.scope != pin->scope)
				pin->scope = PIN_NOTHING;
			if (pin->scope == PIN_SHARE)
				add_digest(&pin->sum, other.sum);
			if (other.identity != pin->identity ||
			    (pin->scope == PIN_ALL && !digest_equal(&pin->sum, &other.sum))) {
				error_set(err, "shards 0 and %u saw different files in %s", shard,
					  inputs->items[i].pin.uri);
				return error_hint(err, "run the shards again, on one version of the source");
			}
		}
		if (pin->scope == PIN_SHARE)
			pin->scope = PIN_ALL;
	}
	return true;
}
