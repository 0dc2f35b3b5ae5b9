#include "list_sources.h"

#include "base.h"
#include "checkout.h"
#include "databake/base/text.h"
#include "patterns.h"
#include "pins.h"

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

bool list_sources(struct inputs *inputs, const struct settings *settings, struct stack *stack, struct scratch *scratch,
		  struct error *err)
{
	report_phase(settings->report, "listing", 0);
	for (size_t i = 0; i < inputs->count; i++) {
		struct input *input = &inputs->items[i];
		struct source *source = input->source;

		if (source ? !source->ops->list(source, input->listing, err)
			   : !base_list(input, (uint16_t)i, settings, stack, scratch, err))
			return false;
		if (source)
			input->pin = (struct source_pin){ source->uri, source->revision, source->local };
		if ((input->options->sha256 && !expect_hash(input, err)) ||
		    !checkout_check_listed(input, settings, err))
			return false;
	}
	if (!pins_compute(inputs, settings, err))
		return false;
	for (size_t i = 0; i < inputs->count; i++)
		base_keep_untouched(&inputs->items[i], stack, settings->report);
	return pins_report(inputs, settings->environment, err);
}

bool list_sources_finish_listed(struct inputs *inputs, const struct streams *streams, struct report *report,
				struct error *err)
{
	for (size_t i = 0; i < inputs->count; i++)
		if (!inputs->items[i].streamed && !input_finish(&inputs->items[i], err))
			return false;
	return streams->count || patterns_check(inputs, streams, report, err);
}

static void collect_members(const struct stack *image, struct entries *sorted)
{
	for (size_t i = 0; i < image->layers.count; i++)
		for (size_t j = 0; j < image->layers.items[i]->members.count; j++)
			LIST_PUSH(sorted, image->layers.items[i]->members.items[j]);
	entries_sort(sorted);
}

bool list_sources_finish_streamed(struct inputs *inputs, const struct streams *streams, const struct stack *stack,
				  struct report *report, struct error *err)
{
	SCOPED(entries) members = { 0 };

	for (size_t i = 0; i < inputs->count; i++) {
		struct input *input = &inputs->items[i];

		if (listing_needs_recall(input->listing)) {
			if (!members.count)
				collect_members(stack, &members);
			listing_recall(input->listing, &members);
		}
		if (!input_finish(input, err))
			return false;
	}
	return patterns_check(inputs, streams, report, err);
}
