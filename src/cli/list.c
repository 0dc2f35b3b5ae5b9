#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "databake/image/inventory.h"
#include "reading.h"
#include "shown.h"

#define ELLIPSIS "..."
/* Of the columns from SIZE to DIGEST, with the spaces before them. */
#define FIXED_WIDTH 47
#define MIN_NAME_WIDTH 16
#define MAX_LABELS_WIDTH 32
/* No character before this one takes two cells of a terminal. */
#define FIRST_WIDE_CHARACTER 0x1100

struct list_options {
	struct strings labels, globs;
};

static bool check_label(const char *value, struct error *err)
{
	return strcspn(value, "=") > 0 || error_of_kind(err, ERROR_USAGE, "\"%s\" is not KEY or KEY=VALUE", value);
}

static const struct option list_table[] = {
	{ "label", 0, OPTION_LIST, offsetof(struct list_options, labels), .value_name = "KEY[=VALUE]",
	  .help = "Only datasets with this label, or with all of several", .check = check_label },
	{ "match", 0, OPTION_LIST, offsetof(struct list_options, globs), .value_name = "GLOB",
	  .help = "Only the tags that match, such as '2026-*'" },
	{ 0 },
};

struct widths {
	size_t line; /* SIZE_MAX unless stdout is a terminal */
	size_t name, labels;
};

/* How many bytes of valid UTF-8 fit into so many cells. */
static size_t fitting_size(const char *text, size_t cells)
{
	size_t size = 0;

	for (size_t length; (length = text[size] ? text_utf8_length(text + size, strnlen(text + size, 4)) : 0);) {
		size_t width = text_utf8_code(text + size, length) < FIRST_WIDE_CHARACTER ? 1 : 2;

		if (width > cells)
			break;
		cells -= width;
		size += length;
	}
	return size;
}

static void print_fitted(const struct widths *widths, char *line)
{
	SCOPED(buffer) shown = { 0 };

	text_add_printable(&shown, text_trim(line));
	if (shown.data[fitting_size(shown.data, widths->line)])
		print_line("%.*s" ELLIPSIS, (int)fitting_size(shown.data, widths->line - strlen(ELLIPSIS)), shown.data);
	else
		print_line("%s", shown.data);
}

/* Names differ at their ends, so a long one loses its start. */
static void add_name(struct buffer *line, const char *name, size_t width)
{
	if (strlen(name) <= width)
		buffer_format(line, "%-*s", (int)width, name);
	else
		buffer_format(line, ELLIPSIS "%s", name + strlen(name) - width + strlen(ELLIPSIS));
}

static void print_row(const struct inventory_row *row, const struct widths *widths)
{
	const json_t *sources = json_object_get(row->description, "sources");
	const char *built = json_string_value(json_object_get(row->description, "built"));
	SCOPED(buffer) source = { 0 };
	SCOPED(buffer) labels = { 0 };
	SCOPED(buffer) line = { 0 };

	if (json_array_size(sources))
		add_source(&source, json_array_get(sources, 0));
	if (json_array_size(sources) > 1)
		buffer_format(&source, " and %zu more", json_array_size(sources) - 1);
	add_pairs(&labels, json_object_get(row->description, "labels"));
	add_name(&line, row->name, widths->name);
	buffer_format(&line, " %9s %10s  %-10.10s  %.12s", shown_number(row->description, "bytes", text_of_size).text,
		      shown_number(row->description, "files", text_of_count).text, built ? built : "-",
		      json_string_value(json_object_get(row->description, "digest")) + DIGEST_HEX_OFFSET);
	if (widths->labels)
		buffer_format(&line, "  %-*s  %s", (int)widths->labels, labels.size ? labels.data : "-",
			      source.size ? source.data : "-");
	print_fitted(widths, line.data);
}

static struct widths choose_widths(const struct inventory *inventory)
{
	struct widths widths = { SIZE_MAX, strlen("DATASET"), strlen("LABELS") };
	struct winsize window;

	for (size_t i = 0; i < inventory->rows.count; i++) {
		const struct inventory_row *row = &inventory->rows.items[i];
		SCOPED(buffer) labels = { 0 };

		add_pairs(&labels, json_object_get(row->description, "labels"));
		widths.name = MAX(widths.name, row->description ? strlen(row->name) : 0);
		widths.labels = MAX(widths.labels, MIN(labels.size, MAX_LABELS_WIDTH));
	}
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col < MIN_NAME_WIDTH)
		return widths;
	widths.line = window.ws_col;
	widths.name = MIN(widths.name, MAX(widths.line, FIXED_WIDTH + MIN_NAME_WIDTH) - FIXED_WIDTH);
	if (widths.name + FIXED_WIDTH + strlen("  LABELS" ELLIPSIS) > widths.line)
		widths.labels = 0;
	return widths;
}

static void print_table(const struct inventory *inventory)
{
	struct widths widths = choose_widths(inventory);
	SCOPED(buffer) header = { 0 };

	buffer_format(&header, "%-*s %9s %10s  %-10s  %-12s", (int)widths.name, "DATASET", "SIZE", "FILES", "BUILT",
		      "DIGEST");
	if (widths.labels)
		buffer_format(&header, "  %-*s  SOURCE", (int)widths.labels, "LABELS");
	print_fitted(&widths, header.data);
	for (size_t i = 0; i < inventory->rows.count; i++)
		if (inventory->rows.items[i].description)
			print_row(&inventory->rows.items[i], &widths);
}

static void print_array(const struct inventory *inventory)
{
	size_t printed = 0;

	for (size_t i = 0; i < inventory->rows.count; i++)
		if (inventory->rows.items[i].description)
			print_element(inventory->rows.items[i].description, printed++);
	print_array_end(printed);
}

/*
 * A name that is no repository is a prefix. With a slash at its end it may be both, and then a registry that has no
 * catalog still shows the repository.
 */
static bool add_repositories(struct inventory *inventory, const char *name, bool has_slash, struct error *err)
{
	SCOPED(reference) reference = { 0 };
	struct error listing;

	if (!parse_image_name(&reference, name, err))
		return false;
	if (reference.tag || reference.pinned)
		return error_of_kind(err, ERROR_USAGE,
				     "list takes a registry, a repository or a layout, without a tag or digest") ||
		       error_hint(err, "`databake inspect` shows one image, and --match chooses tags");
	bool exists = inventory_add_repository(inventory, &reference, err);

	if (reference.layout || (exists ? !has_slash : err->kind != ERROR_MISSING && !has_slash))
		return exists;
	AUTO_FREE char *prefix = string_format("%s%s", reference.repository, has_slash ? "/" : "");
	size_t stores = inventory->stores.count;

	if (inventory_add_registry(inventory, reference.host, prefix, &listing))
		return exists || inventory->stores.count > stores;
	if (exists)
		report_warning(inventory->options->report, "what is beneath %s is left out: %s", name, listing.message);
	return exists;
}

static bool run_list(struct invocation *invocation, struct error *err)
{
	const struct list_options *options = invocation->options;
	SCOPED(inventory) inventory = { &invocation->store, &options->globs, &options->labels };
	AUTO_FREE char *place = string_copy(invocation->operands.items[0]);
	bool has_slash = text_ends_with(place, "/");

	if (has_slash)
		place[strlen(place) - 1] = '\0';
	bool is_host = !strchr(place, '/') && !text_after(place, "oci:");

	if (is_host && !strpbrk(place, ".:") && strcmp(place, "localhost") != 0)
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is not a registry's host, HOST/REPO or oci:DIR", place);
	if (!(is_host ? inventory_add_registry(&inventory, place, "", err)
		      : add_repositories(&inventory, place, has_slash, err)) ||
	    !inventory_describe(&inventory, err))
		return false;
	if (invocation->common.json)
		print_array(&inventory);
	else
		print_table(&inventory);
	if (inventory.others)
		report_notice(invocation->report, "left out %zu image%s that databake did not build",
			      (size_t)inventory.others, text_plural(inventory.others));
	return !inventory.failures ||
	       error_set(err, "the list is incomplete: %zu could not be read", (size_t)inventory.failures);
}

const struct command command_list = {
	.name = "list",
	.operands = "HOST[/REPO]",
	.summary = "List the datasets of a registry, a repository or a layout",
	.details = "A layout is written oci:DIR. HOST/PREFIX lists the repositories whose names start so,\n"
		   "but many hosted registries list only one repository at a time.",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", list_table } },
	.options_size = sizeof(struct list_options),
	.run = run_list,
};
