#include <string.h>

#include "databake/image/inventory.h"
#include "reading.h"
#include "shown.h"

static void print_row(const struct inventory_row *row, int width)
{
	const json_t *sources = json_object_get(row->description, "sources");
	SCOPED(buffer) source = { 0 };
	SCOPED(buffer) labels = { 0 };
	SCOPED(buffer) line = { 0 };
	SCOPED(buffer) shown = { 0 };

	if (json_array_size(sources))
		add_source(&source, json_array_get(sources, 0));
	if (json_array_size(sources) > 1)
		buffer_format(&source, " and %zu more", json_array_size(sources) - 1);
	add_pairs(&labels, json_object_get(row->description, "labels"));
	buffer_format(&line, "%-*s %10s %11s  %-32s  %s", width, row->name,
		      shown_number(row->description, "bytes", text_of_size).text,
		      shown_number(row->description, "files", text_of_count).text, labels.size ? labels.data : "-",
		      source.size ? source.data : "-");
	text_add_printable(&shown, line.data);
	print_line("%s", shown.data);
}

static void print_inventory(const struct inventory *inventory, bool json)
{
	size_t width = strlen("DATASET"), printed = 0;

	for (size_t i = 0; i < inventory->rows.count; i++)
		if (inventory->rows.items[i].description)
			width = MAX(width, strlen(inventory->rows.items[i].name));
	if (!json)
		print_line("%-*s %10s %11s  %-32s  %s", (int)width, "DATASET", "SIZE", "FILES", "LABELS", "SOURCE");
	for (size_t i = 0; i < inventory->rows.count; i++) {
		const struct inventory_row *row = &inventory->rows.items[i];

		if (row->description && json)
			print_element(row->description, printed++);
		else if (row->description)
			print_row(row, (int)width);
	}
	if (json)
		print_array_end(printed);
}

static bool add_repository(struct inventory *inventory, const char *name, struct error *err)
{
	SCOPED(reference) reference = { 0 };

	if (!parse_image_name(&reference, name, err))
		return false;
	if (!reference.tag && !reference.pinned)
		return inventory_add_repository(inventory, &reference, err);
	error_of_kind(err, ERROR_USAGE, "list takes a registry, a repository or a layout, without a tag or digest");
	return error_hint(err, "`databake inspect` shows one image");
}

static bool run_list(struct invocation *invocation, struct error *err)
{
	SCOPED(inventory) inventory = { .options = &invocation->store };
	AUTO_FREE char *place = string_copy(invocation->operands.items[0]);

	if (text_ends_with(place, "/"))
		place[strlen(place) - 1] = '\0';
	bool is_host = !strchr(place, '/') && !text_after(place, "oci:");

	if (is_host && !strpbrk(place, ".:") && strcmp(place, "localhost") != 0)
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is not a registry's host, HOST/REPO or oci:DIR", place);
	if (!(is_host ? inventory_add_registry(&inventory, place, err) : add_repository(&inventory, place, err)) ||
	    !inventory_describe(&inventory, err))
		return false;
	print_inventory(&inventory, invocation->common.json);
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
	.details = "A layout is written oci:DIR. Many hosted registries list only one repository at a time.",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_list,
};
