/* Opens, lists and pins the sources. */
#include <string.h>

#include "checkout.h"
#include "databake/base/text.h"
#include "patterns.h"
#include "pins.h"

#define SOURCE_LIMIT 60000

bool inputs_open(struct bake *bake, struct error *err)
{
	size_t count = bake->options->sources.count, pipes = 0;

	if (count > SOURCE_LIMIT) {
		error_of_kind(err, ERROR_USAGE, "a build takes at most %d sources", SOURCE_LIMIT);
		return error_hint(err, "name their folder, or a link list");
	}
	bake->inputs = memory_zeroed(count, sizeof(*bake->inputs));
	for (size_t i = 0; i < count; i++) {
		struct input *input = &bake->inputs[i];
		const struct source_options *options = &bake->options->sources.items[i];
		const char *image = text_after(options->from, "image:");

		pipes += strcmp(options->from, "-") == 0;
		if (pipes > 1)
			return error_of_kind(err, ERROR_USAGE, "stdin is named as a source twice");
		input->options = options;
		input->listing = listing_open(options, (unsigned)i, bake->report, err);
		if (!input->listing)
			return false;
		if (!image)
			input->source = source_open(options, &bake->context, err);
		if (image ? !base_open(bake, input, image, err) : !input->source)
			return false;
	}
	return true;
}

static bool expect_hash(struct input *input, struct error *err)
{
	const char *text = input->options->sha256, *hex = text_after(text, "sha256:");
	struct tree *held = listing_held(input->listing);
	struct entry *file = held->entries.count == 1 ? held->entries.items[0] : NULL;
	struct digest *wanted = arena_alloc(&held->arena, sizeof(*wanted));

	text_from_hex(wanted->bytes, DIGEST_SIZE, hex ? hex : text);
	if (!file || !file->source->lone)
		return error_of_kind(err, ERROR_USAGE, "--sha256 is for a source that is one file, and %s is not",
				     input->pin.uri);
	if (file->sha256 && !digest_equal(file->sha256, wanted))
		return error_set(err, "%s has the hash %s, not the one given to --sha256", input->pin.uri,
				 digest_format(file->sha256).text);
	file->sha256 = wanted;
	return true;
}

static uint64_t pinned_version(const struct entry *entry)
{
	return entry->source && entry->source->pin ? entry->source->pin(entry) : entry->version;
}

/* Lock files hold the result, so it must never change. The entries' hashes are summed, as their order is not fixed. */
static void pin_entries(struct source_pin *pin, const struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		const struct entry *entry = entries->items[i];
		uint64_t size = entry->size == SIZE_UNKNOWN ? 0 : entry->size;
		struct sha256 hash;
		struct digest digest;
		unsigned carry = 0;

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
		digest = sha256_end(&hash);
		for (size_t j = DIGEST_SIZE; j--; carry >>= 8) {
			carry += pin->listing.bytes[j] + digest.bytes[j];
			pin->listing.bytes[j] = (uint8_t)carry;
		}
	}
}

static bool list_input(struct bake *bake, struct input *input, struct error *err)
{
	struct source *source = input->source;

	if (source ? !source->ops->list(source, input->listing, err) : !base_list(bake, input, err))
		return false;
	if (source)
		input->pin = (struct source_pin){ source->uri, source->revision, source->local };
	return (!input->options->sha256 || expect_hash(input, err)) && checkout_check_listed(bake, input, err);
}

static void pin_inputs(struct bake *bake)
{
	for (size_t i = 0; i < bake->options->sources.count; i++) {
		struct input *input = &bake->inputs[i];

		pin_entries(&input->pin, &listing_placed(input->listing)->entries);
		pin_entries(&input->pin, &listing_held(input->listing)->entries);
	}
}

bool pins_report(const struct bake *bake, struct error *err)
{
	const struct build_environment *environment = bake->environment;
	size_t count = bake->options->sources.count;
	AUTO_FREE struct source_pin *pins = memory_zeroed(count, sizeof(*pins));

	for (size_t i = 0; i < count; i++)
		pins[i] = bake->inputs[i].pin;
	return !environment->on_pins || environment->on_pins(environment->pins_context, pins, count, err);
}

bool input_finish(struct input *input, struct error *err)
{
	return listing_finish(input->listing, input->pin.uri, err);
}

static void collect_members(const struct stack *image, struct entries *sorted)
{
	for (size_t i = 0; i < image->layers.count; i++)
		for (size_t j = 0; j < image->layers.items[i]->members.count; j++)
			LIST_PUSH(sorted, image->layers.items[i]->members.items[j]);
	entries_sort(sorted);
}

bool list_sources_finish(struct bake *bake, struct error *err)
{
	SCOPED(entries) members = { 0 };

	for (size_t i = 0; i < bake->options->sources.count; i++) {
		struct input *input = &bake->inputs[i];

		if (listing_needs_recall(input->listing)) {
			if (!members.count)
				collect_members(&bake->image, &members);
			listing_recall(input->listing, &members);
		}
		if (!input_finish(input, err))
			return false;
	}
	return patterns_check(bake, err);
}

bool list_sources(struct bake *bake, struct error *err)
{
	size_t count = bake->options->sources.count;

	report_phase(bake->report, "listing", 0);
	for (size_t i = 0; i < count; i++)
		if (!list_input(bake, &bake->inputs[i], err))
			return false;
	if (bake->environment->on_pins || bake->shard)
		pin_inputs(bake);
	if (!pins_compute(bake, err) || !pins_report(bake, err) || !unpack_choose(bake, err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!bake->inputs[i].streamed && !input_finish(&bake->inputs[i], err))
			return false;
	/* Otherwise the members of archives may still match. */
	return bake->streams.count || patterns_check(bake, err);
}

void inputs_release(struct bake *bake)
{
	for (size_t i = 0; i < bake->streams.count; i++) {
		entries_release(&bake->streams.items[i].parts);
		free(bake->streams.items[i].folder);
		free(bake->streams.items[i].matched);
	}
	free(bake->streams.items);
	/* An unpacker may still read from the source of a later part of its archive. */
	for (size_t i = 0; bake->inputs && i < bake->options->sources.count; i++)
		if (bake->inputs[i].unpacker)
			unpacker_close(bake->inputs[i].unpacker);
	for (size_t i = 0; bake->inputs && i < bake->options->sources.count; i++) {
		struct input *input = &bake->inputs[i];

		source_close(input->source);
		listing_close(input->listing);
		if (input->base)
			image_close(input->base);
		if (input->base_store)
			store_close(input->base_store);
		free(input->base_uri);
		stack_release(&input->base_stack);
	}
	free(bake->inputs);
}
