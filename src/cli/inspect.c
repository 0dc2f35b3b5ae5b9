#include <string.h>

#include "reading.h"
#include "shown.h"

#define SHORT_DIGEST_LENGTH 19

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* Prints nothing for an empty value. */
static void print_field(const char *label, const char *value)
{
	SCOPED(buffer) text = { 0 };

	if (!value || !*value)
		return;
	text_add_printable(&text, value);
	print_line("%-12s%s", label, buffer_text(&text));
}

static void print_pairs(const char *label, json_t *object)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value)
	{
		AUTO_FREE char *pair = string_format("%s=%s", key, json_string_value(value));

		print_field(label, pair);
	}
}

static void print_encoding(const json_t *layer)
{
	print_field("Layer type", text_at(layer, "media_type"));
	print_field("Compression", text_at(layer, "compression"));
}

static void print_summary(const json_t *description)
{
	const json_t *format = json_object_get(description, "format"), *item;
	SCOPED(buffer) text = { 0 };
	size_t i;

	print_field("Reference", text_at(description, "reference"));
	if (json_is_integer(format))
		print_line("%-12sdatabake %lld", "Format", (long long)json_integer_value(format));
	else
		print_field("Format", "an ordinary image");
	print_field("Files", shown_number(description, "files", text_of_count).text);
	print_field("Size", shown_number(description, "bytes", text_of_size).text);
	print_line("%-12s%s in %zu layer%s", "Stored", shown_number(description, "stored_bytes", text_of_size).text,
		   json_array_size(json_object_get(description, "layers")),
		   text_plural(json_array_size(json_object_get(description, "layers"))));
	json_array_foreach(json_object_get(description, "platforms"), i, item)
	{
		buffer_format(&text, "%s%s", i ? ", " : "", json_string_value(item));
	}
	print_field("Platforms", buffer_text(&text));
	print_field("Created", text_at(description, "created"));
	print_encoding(json_array_get(json_object_get(description, "layers"), 0));
	print_field("Sibling", text_at(description, "native_digest"));
	print_pairs("Label", json_object_get(description, "labels"));
	print_pairs("Annotation", json_object_get(description, "annotations"));
	print_field("Provenance", text_at(json_object_get(description, "provenance"), "predicateType"));
	json_array_foreach(json_object_get(description, "sources"), i, item)
	{
		buffer_truncate(&text, 0);
		add_source(&text, item);
		print_field("Source", buffer_text(&text));
	}
}

static void print_layers(const json_t *layers)
{
	const json_t *layer;
	size_t i;

	print_line("%s", "");
	print_line("%-*s %10s %11s  %s", SHORT_DIGEST_LENGTH, "LAYER", "SIZE", "FILES", "CONTENT");
	json_array_foreach(layers, i, layer)
	{
		const char *first = text_at(layer, "first");
		SCOPED(buffer) content = { 0 };

		if (!first)
			text_add_printable(&content, text_at(layer, "media_type"));
		else if (*first)
			buffer_format(&content, "%s ... %s", first, text_at(layer, "last"));
		else
			buffer_add_string(&content, "(no members)");
		print_line("%.*s %10s %11s  %s", SHORT_DIGEST_LENGTH, text_at(layer, "digest"),
			   shown_number(layer, "size", text_of_size).text,
			   shown_number(layer, "files", text_of_count).text, buffer_text(&content));
	}
}

static bool run_inspect(struct invocation *invocation, struct error *err)
{
	SCOPED(operand) operand = { 0 };

	if (!operand_open(&operand, invocation->operands.items[0], invocation, err))
		return false;
	AUTO_JSON json_t *description = dataset_describe(operand.image, invocation->report, err);

	if (!description)
		return false;
	catalog_borrow_provenance(description, operand.store, operand.reference.tag);
	json_object_set_new(description, "reference", operand_pinned(&operand));
	if (invocation->common.json) {
		print_json(description);
	} else {
		print_summary(description);
		print_layers(json_object_get(description, "layers"));
	}
	return true;
}

const struct command command_inspect = {
	.name = "inspect",
	.operands = "IMAGE",
	.summary = "Show an image's size, labels, sources and layers",
	.details = IMAGE_HELP "\n--json adds the whole provenance.",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_inspect,
};
