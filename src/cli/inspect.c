#include <string.h>

#include "databake/image/sizes.h"
#include "databake/image/trust.h"
#include "databake/oci/annotations.h"
#include "reading.h"
#include "shown.h"

#define SHORT_DIGEST_LENGTH 19
#define SHOWN_GROUPS 10
/* The names of more files take tens of megabytes to download. */
#define LISTED_FILES_MAX 500000

struct inspect_options {
	bool sizes;
};

static const struct option inspect_table[] = {
	{ "sizes", 0, OPTION_SWITCH, offsetof(struct inspect_options, sizes),
	  .help = "Show sizes by directory and type even for over 500,000 files, or if that downloads whole layers" },
	{ 0 },
};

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

static void print_identity(const json_t *description)
{
	const char *title = text_at(description, "title"), *about = text_at(description, "description");
	const json_t *is_signed = json_object_get(description, "signed"), *item;
	SCOPED(buffer) text = { 0 };
	size_t i;

	print_field("Reference", text_at(description, "reference"));
	if (title && (!about || strcmp(title, about) != 0))
		print_field("Title", title);
	print_field("Description", about);
	print_field("Licence", text_at(description, "license"));
	json_array_foreach(json_object_get(description, "sources"), i, item)
	{
		buffer_truncate(&text, 0);
		add_source(&text, item);
		print_field("Source", buffer_text(&text));
	}
	print_field("Built", text_at(description, "built"));
	if (json_is_boolean(is_signed))
		print_field("Signed", json_is_true(is_signed) ? "yes; `databake verify --key` checks by whom" : "no");
	print_field("Files", shown_number(description, "files", text_of_count).text);
	print_field("Size", shown_number(description, "bytes", text_of_size).text);
	print_pairs("Label", json_object_get(description, "labels"));
}

static void print_size_row(uint64_t bytes, uint64_t files, const char *name)
{
	print_line("%10s %11s  %s", text_of_size(bytes).text, text_of_count(files).text, name);
}

static void print_sizes(const char *heading, const json_t *rows, const char *unnamed, const char *ending)
{
	uint64_t other_bytes = 0, other_files = 0;
	const json_t *row;
	size_t i;

	if (json_array_size(rows))
		print_line("\n%10s %11s  %s", "SIZE", "FILES", heading);
	json_array_foreach(rows, i, row)
	{
		uint64_t bytes = (uint64_t)json_integer_value(json_object_get(row, "bytes"));
		uint64_t files = (uint64_t)json_integer_value(json_object_get(row, "files"));
		SCOPED(buffer) name = { 0 };

		if (i >= SHOWN_GROUPS) {
			other_bytes += bytes;
			other_files += files;
			continue;
		}
		text_add_printable(&name, text_at(row, "name"));
		buffer_add_string(&name, name.size ? ending : unnamed);
		print_size_row(bytes, files, name.data);
	}
	if (other_files)
		print_size_row(other_bytes, other_files, "(others)");
}

static void print_storage(const json_t *description)
{
	const json_t *format = json_object_get(description, "format"), *layers = json_object_get(description, "layers"),
		     *item;
	AUTO_JSON json_t *annotations = json_copy(json_object_get(description, "annotations"));
	SCOPED(buffer) text = { 0 };
	size_t i;

	if (json_is_integer(format))
		print_line("%-12sdatabake %lld", "Format", (long long)json_integer_value(format));
	else
		print_field("Format", "an ordinary image");
	print_line("%-12s%s in %zu layer%s", "Stored", shown_number(description, "stored_bytes", text_of_size).text,
		   json_array_size(layers), text_plural(json_array_size(layers)));
	json_array_foreach(json_object_get(description, "platforms"), i, item)
	{
		buffer_format(&text, "%s%s", i ? ", " : "", json_string_value(item));
	}
	print_field("Platforms", buffer_text(&text));
	print_field("Created", text_at(description, "created"));
	print_encoding(json_array_get(layers, 0));
	print_field("Sibling", text_at(description, "native_digest"));
	json_object_del(annotations, ANNOTATION_TITLE);
	json_object_del(annotations, ANNOTATION_DESCRIPTION);
	json_object_del(annotations, ANNOTATION_LICENSES);
	print_pairs("Annotation", annotations);
	print_field("Provenance", text_at(json_object_get(description, "provenance"), "predicateType"));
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

static void print_description(const json_t *description, bool is_file)
{
	print_identity(description);
	if (is_file) {
		print_field("Format", strstr(text_at(description, "media_type"), "squashfs") ? "SquashFS" : "EROFS");
		print_field("Stored", shown_number(description, "stored_bytes", text_of_size).text);
	}
	print_sizes("DIRECTORY", json_object_get(description, "directories"), "(at the top)", "/");
	print_sizes("TYPE", json_object_get(description, "types"), "(no extension)", "");
	if (is_file)
		return;
	print_line("%s", "");
	print_storage(description);
	print_layers(json_object_get(description, "layers"));
}

/* The rest of the description is still worth having. Returns whether to go on. */
static bool go_on_without(const char *what, struct report *report, const struct error *err)
{
	if (err->kind != ERROR_CANCELLED)
		report_warning(report, "could not %s: %s", what, err->message);
	return err->kind != ERROR_CANCELLED;
}

static bool add_signed(json_t *description, const struct operand *operand, struct report *report, struct error *err)
{
	bool is_signed;
	bool known = trust_is_signed(operand->store, operand->reference.tag, &operand->image->root, &is_signed, err);

	json_object_set_new(description, "signed", known ? json_boolean(is_signed) : json_null());
	return known || go_on_without("look for signatures", report, err);
}

static bool add_sizes(json_t *description, const struct operand *operand, const struct invocation *invocation,
		      struct error *err)
{
	const struct inspect_options *options = invocation->options;
	struct image *image;

	json_object_set_new(description, "directories", json_null());
	json_object_set_new(description, "types", json_null());
	if (!image_by_ranges(operand->image, &image, err))
		return !options->sizes && go_on_without("list the files", invocation->report, err);
	if (!options->sizes && (!image || !image_lists_cheaply(image) ||
				json_integer_value(json_object_get(description, "files")) > LISTED_FILES_MAX)) {
		if (!invocation->common.json)
			report_notice(invocation->report,
				      "--sizes adds the sizes by directory and type, at the cost of a larger download");
		return true;
	}
	json_t *sizes = image_sizes(image ? image : operand->image, err);

	if (!sizes)
		return !options->sizes && !operand->reference.is_file &&
		       go_on_without("list the files", invocation->report, err);
	json_object_update_new(description, sizes);
	return true;
}

/* To the second. Records of the first releases have no time. */
static json_t *build_time(const json_t *statement)
{
	const json_t *details = json_object_get(json_object_get(statement, "predicate"), "runDetails");
	const char *time = text_at(json_object_get(details, "metadata"), "finishedOn");

	return time ? json_sprintf("%.*sZ", (int)strcspn(time, ".Z"), time) : json_null();
}

/* A file has no manifest, so what was made up in order to read it is not shown. */
static void describe_as_file(json_t *description, const struct image *image)
{
	json_object_update_new(description, json_pack("{s:n, s:s, s:[], s:n}", "digest", "media_type",
						      image->layers[0].blob.media_type, "layers", "signed"));
}

static bool run_inspect(struct invocation *invocation, struct error *err)
{
	SCOPED(operand) operand = { 0 };

	if (!operand_open(&operand, invocation->operands.items[0], invocation, err))
		return false;
	AUTO_JSON json_t *description = dataset_describe(operand.image, invocation->report, err);

	if (!description || !add_signed(description, &operand, invocation->report, err) ||
	    !add_sizes(description, &operand, invocation, err))
		return false;
	catalog_borrow_provenance(description, operand.store, operand.reference.tag);
	json_object_set_new(description, "built", build_time(json_object_get(description, "provenance")));
	json_object_set_new(description, "reference", operand_pinned(&operand));
	if (operand.reference.is_file)
		describe_as_file(description, operand.image);
	console_end_progress(invocation->report);
	if (invocation->common.json)
		print_json(description);
	else
		print_description(description, operand.reference.is_file);
	return true;
}

const struct command command_inspect = {
	.name = "inspect",
	.operands = "IMAGE",
	.summary = "Show what an image holds, where it came from, and whether it is signed",
	.details = IMAGE_OR_FILE_HELP "\n--json adds the whole provenance.",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", inspect_table } },
	.options_size = sizeof(struct inspect_options),
	.run = run_inspect,
};
