#include "inputs.h"

#include <string.h>

#include "base.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define SOURCE_LIMIT 60000

/* NULL if there are none. */
static json_t *describe_typed(const struct strings *patterns, size_t listed)
{
	json_t *all = patterns->count > listed ? json_array() : NULL;

	for (size_t i = 0; i < patterns->count - listed; i++)
		json_array_append_new(all, json_of_name(patterns->items[i]));
	return all;
}

/* The lines stay out of the record: they may be many, and may name what was withdrawn. NULL without lists. */
static json_t *describe_lists(const struct strings *files, const struct strings *patterns, size_t listed)
{
	json_t *names = files->count ? json_array() : NULL;
	struct sha256 hash;

	sha256_begin(&hash);
	for (size_t i = 0; i < files->count; i++)
		json_array_append_new(names, json_of_name(path_name(files->items[i])));
	for (size_t i = patterns->count - listed; i < patterns->count; i++) {
		sha256_add(&hash, patterns->items[i], strlen(patterns->items[i]));
		sha256_add(&hash, "\n", 1);
	}
	struct digest digest = sha256_end(&hash);

	return names ? json_pack("{s:o, s:I, s:s}", "files", names, "patterns", (json_int_t)listed, "digest",
				 digest_format(&digest).text)
		     : NULL;
}

static json_t *describe_sample(const struct source_options *options)
{
	if (!options->sample)
		return NULL;
	return json_pack("{s:o, s:I}", "percent", json_sprintf("%.12g", strtod(options->sample, NULL)), "seed",
			 (json_int_t)options->seed);
}

static json_t *describe_filters(const struct source_options *options)
{
	return json_pack("{s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*}", "include",
			 describe_typed(&options->include, options->listed_includes), "exclude",
			 describe_typed(&options->exclude, options->listed_excludes), "includeFrom",
			 describe_lists(&options->include_from, &options->include, options->listed_includes),
			 "excludeFrom",
			 describe_lists(&options->exclude_from, &options->exclude, options->listed_excludes), "sample",
			 describe_sample(options), "stripComponents",
			 options->strip_components ? json_integer(options->strip_components) : NULL, "pathMap",
			 options->path_map ? json_of_name(path_name(options->path_map)) : NULL, "into",
			 options->into ? json_of_name(options->into) : NULL);
}

bool inputs_open(struct inputs *inputs, const struct build_options *options, const struct source_context *context,
		 const struct store_options *store_options, struct error *err)
{
	size_t count = options->sources.count, pipes = 0;

	if (count > SOURCE_LIMIT) {
		error_of_kind(err, ERROR_USAGE, "a build takes at most %d sources", SOURCE_LIMIT);
		return error_hint(err, "name their directory, or a link list");
	}
	*inputs = (struct inputs){ memory_zeroed(count, sizeof(*inputs->items)), count };
	for (size_t i = 0; i < count; i++) {
		struct input *input = &inputs->items[i];
		const struct source_options *source = &options->sources.items[i];
		const char *image = text_after(source->from, "image:");

		pipes += strcmp(source->from, "-") == 0;
		if (pipes > 1)
			return error_of_kind(err, ERROR_USAGE, "stdin is named as a source twice");
		input->options = source;
		input->listing = listing_open(source, (unsigned)i, context->report, err);
		if (!input->listing)
			return false;
		input->filters = describe_filters(source);
		if (!image)
			input->source = source_open(source, context, err);
		if (image ? !base_open(input, image, store_options, err) : !input->source)
			return false;
	}
	return true;
}

const struct input *inputs_find_pipe(const struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++)
		if (inputs->items[i].source && inputs->items[i].source->once)
			return &inputs->items[i];
	return NULL;
}

bool input_finish(struct input *input, struct error *err)
{
	return listing_finish(input->listing, input->pin.uri, err);
}

void inputs_release(struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++) {
		struct input *input = &inputs->items[i];

		source_close(input->source);
		listing_close(input->listing);
		json_decref(input->filters);
		if (input->base)
			image_close(input->base);
		if (input->base_store)
			store_close(input->base_store);
		free(input->base_uri);
		stack_release(&input->base_stack);
	}
	free(inputs->items);
}
