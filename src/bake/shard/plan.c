#include "plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "databake/base/json_name.h"
#include "databake/base/text.h"

/* The flags that shape the image and that `assemble` takes over. */
static const char *const shaping_flags[] = { "format",     "compress", "no-tar",    "erofs-media-type",
					     "layer-size", "label",    "annotation" };

uint64_t plan_number(const json_t *object, const char *key)
{
	return (uint64_t)MAX(json_integer_value(json_object_get(object, key)), 0);
}

const char *plan_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

/* As they would be typed. */
static json_t *values_of(const struct option *option, const struct build_options *options)
{
	const void *field = (const char *)options + option->offset;
	const struct strings *pairs = field;
	json_t *values = json_array();

	if (option->type == OPTION_SWITCH && *(const bool *)field)
		json_array_append_new(values, json_string("true"));
	if (option->type == OPTION_TEXT && *(char *const *)field)
		json_array_append_new(values, json_of_name(*(char *const *)field));
	if (option->type == OPTION_SIZE && *(const uint64_t *)field)
		json_array_append_new(values, json_sprintf("%" PRIu64, *(const uint64_t *)field));
	if (option->type == OPTION_CHOICE)
		json_array_append_new(values, json_string(option->choices[MAX(*(const int *)field, 1) - 1]));
	for (size_t i = 0; option->type == OPTION_PAIRS && i < pairs->count; i++)
		json_array_append_new(values, json_of_name(pairs->items[i]));
	return values;
}

static json_t *describe_source(const struct input *input)
{
	const struct source_pin *pin = &input->pin;

	return json_pack("{s:o*, s:b, s:I, s:I, s:s, s:i, s:b}", "revision",
			 pin->revision && !pin->local ? json_of_name(pin->revision) : NULL, "local", pin->local,
			 "files", (json_int_t)pin->files, "bytes", (json_int_t)pin->bytes, "listing",
			 digest_format(&pin->listing).text, "on_conflict", input->options->on_conflict, "open",
			 input->streamed && input->source && !input->source->lone);
}

static void hash_layer(struct sha256 *hash, const struct layer *layer)
{
	sha256_add_number(hash, layer->members.count);
	for (size_t i = 0; i < layer->members.count; i++) {
		const struct entry *entry = layer->members.items[i];

		sha256_add_text(hash, entry->path);
		sha256_add_number(hash, entry->size << 3 | (unsigned)entry->type << 1 | entry->executable);
		if (entry->type == ENTRY_SYMLINK)
			sha256_add_text(hash, entry->target);
	}
}

static struct digest hash_parts(const struct new_image *image, const struct streams *streams)
{
	struct sha256 hash;

	sha256_begin(&hash);
	for (size_t i = 0; i < image->stack.layers.count; i++)
		hash_layer(&hash, image->stack.layers.items[i]);
	for (size_t i = 0; i < streams->count; i++) {
		const struct stream *stream = &streams->items[i];

		stream_hash_handling(stream, &hash);
		for (size_t j = 0; j < stream->parts.count; j++)
			sha256_add_text(&hash, stream->parts.items[j]->origin);
	}
	return sha256_end(&hash);
}

json_t *plan_describe(const struct settings *settings, const struct inputs *inputs, const struct streams *streams,
		      const struct new_image *image, size_t parts)
{
	json_t *flags = json_object(), *sources = json_array();
	struct digest paths = hash_parts(image, streams);

	for (size_t i = 0; i < COUNT_OF(shaping_flags); i++)
		json_object_set_new(flags, shaping_flags[i],
				    values_of(option_find(build_option_table, shaping_flags[i]), settings->options));
	for (size_t i = 0; i < inputs->count; i++)
		json_array_append_new(sources, describe_source(&inputs->items[i]));
	return json_pack("{s:s, s:o, s:s, s:I, s:I, s:I, s:o, s:I, s:s, s:b, s:I, s:I}", "databake", DATABAKE_VERSION,
			 "flags", flags, "variant", settings->format.variant, "created", (json_int_t)settings->created,
			 "max_layer_size", (json_int_t)settings->max_layer_size, "layer_size",
			 (json_int_t)image->listed_layer_size, "sources", sources, "parts", (json_int_t)parts, "paths",
			 digest_format(&paths).text, "may_overlap", image->may_overlap, "files",
			 (json_int_t)image->files, "bytes", (json_int_t)image->bytes);
}

struct digest_text plan_digest(const json_t *plan)
{
	AUTO_FREE char *text = memory_checked(json_dumps(plan, JSON_COMPACT | JSON_SORT_KEYS));
	struct digest digest = digest_of(text, strlen(text));

	return digest_format(&digest);
}

static bool differ(const json_t *a, const json_t *b, const char *key)
{
	const json_t *left = json_object_get(a, key), *right = json_object_get(b, key);

	return left != right && !json_equal(left, right);
}

static bool explain_source(const json_t *source, const json_t *usual, const char *uri, struct buffer *out)
{
	if (differ(source, usual, "files") || differ(source, usual, "bytes"))
		buffer_format(out, "saw %s file%s of %s bytes in %s, not %s of %s",
			      text_of_count(plan_number(source, "files")).text,
			      text_plural(plan_number(source, "files")),
			      text_of_count(plan_number(source, "bytes")).text, uri,
			      text_of_count(plan_number(usual, "files")).text,
			      text_of_count(plan_number(usual, "bytes")).text);
	else if (differ(source, usual, "revision"))
		buffer_format(out, "saw %s at %s, not at %s", uri, plan_text(source, "revision"),
			      plan_text(usual, "revision"));
	else if (differ(source, usual, "listing"))
		buffer_format(out, "saw other names, sizes or versions in %s", uri);
	else
		return false;
	return true;
}

void plan_explain(const json_t *plan, const json_t *usual, const json_t *uris, struct buffer *out)
{
	static const char *const settings[][2] = {
		{ "databake", "was made by another version of databake" },
		{ "variant", "was made with another version of the codec" },
		{ "created", "had another SOURCE_DATE_EPOCH" },
		{ "max_layer_size", "had another --max-layer-size" },
	};
	const json_t *sources = json_object_get(plan, "sources"), *usual_sources = json_object_get(usual, "sources");

	for (size_t i = 0; i < COUNT_OF(shaping_flags); i++) {
		if (differ(json_object_get(plan, "flags"), json_object_get(usual, "flags"), shaping_flags[i])) {
			buffer_format(out, "had another --%s", shaping_flags[i]);
			return;
		}
	}
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (differ(plan, usual, settings[i][0])) {
			buffer_add_string(out, settings[i][1]);
			return;
		}
	}
	if (json_array_size(sources) != json_array_size(usual_sources)) {
		buffer_add_string(out, "had another number of sources");
		return;
	}
	for (size_t i = 0; i < json_array_size(sources); i++)
		if (explain_source(json_array_get(sources, i), json_array_get(usual_sources, i),
				   plan_text(json_array_get(uris, i), "uri"), out))
			return;
	buffer_add_string(out, "gave the files other paths or modes, or had other options for a source");
}

static bool apply_flags(const json_t *flags, struct build_options *options, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(shaping_flags); i++) {
		const json_t *values = json_object_get(flags, shaping_flags[i]);

		for (size_t j = 0; j < json_array_size(values); j++)
			if (!option_set(option_find(build_option_table, shaping_flags[i]), options,
					json_string_value(json_array_get(values, j)), err))
				return error_wrap(err, "--%s", shaping_flags[i]);
	}
	return true;
}

static void apply_sources(const json_t *sources, const json_t *uris, struct inputs *inputs,
			  struct build_options *options)
{
	inputs->count = json_array_size(sources);
	inputs->items = memory_zeroed(inputs->count, sizeof(*inputs->items));
	for (size_t i = 0; i < json_array_size(sources); i++) {
		int rule = (int)MIN(plan_number(json_array_get(sources, i), "on_conflict"), CONFLICT_LAST);

		LIST_PUSH(&options->sources, (struct source_options){ .on_conflict = rule });
	}
	for (size_t i = 0; i < json_array_size(sources); i++) {
		const json_t *source = json_array_get(sources, i);
		struct input *input = &inputs->items[i];

		input->options = &options->sources.items[i];
		input->filters = json_object();
		json_object_update(input->filters, json_object_get(json_array_get(uris, i), "filters"));
		input->pin = (struct source_pin){ plan_text(json_array_get(uris, i), "uri"),
						  json_string_value(json_object_get(source, "revision")),
						  json_is_true(json_object_get(source, "local")),
						  plan_number(source, "files"), plan_number(source, "bytes") };
		digest_parse(&input->pin.listing, plan_text(source, "listing"));
	}
}

bool plan_apply(const json_t *plan, const json_t *uris, struct build_options *options, struct settings *settings,
		struct inputs *inputs, struct new_image *image, struct error *err)
{
	if (plan_number(plan, "created") > LAST_SECOND_OF_9999 || !plan_number(plan, "max_layer_size"))
		return error_of_kind(err, ERROR_DAMAGED, "its plan is malformed");
	if (!apply_flags(json_object_get(plan, "flags"), options, err) || !settings_resolve(settings, err))
		return false;
	apply_sources(json_object_get(plan, "sources"), uris, inputs, options);
	/* The next build's shards compare their codec with that of these shards, not with ours. */
	snprintf(settings->format.variant, sizeof(settings->format.variant), "%s", plan_text(plan, "variant"));
	settings->created = (int64_t)plan_number(plan, "created");
	settings->max_layer_size = plan_number(plan, "max_layer_size");
	image->listed_layer_size = plan_number(plan, "layer_size");
	image->may_overlap = json_is_true(json_object_get(plan, "may_overlap"));
	image->files = plan_number(plan, "files");
	image->bytes = plan_number(plan, "bytes");
	return true;
}

bool plan_leaves_open(const json_t *plan, size_t rank)
{
	return json_is_true(json_object_get(json_array_get(json_object_get(plan, "sources"), rank), "open"));
}
