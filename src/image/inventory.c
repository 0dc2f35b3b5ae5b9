#include "databake/image/inventory.h"

#include "databake/base/json_name.h"
#include "databake/base/pool.h"
#include "databake/image/catalog.h"
#include "databake/image/dataset.h"

#define LISTING_THREADS 8

void inventory_release(struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->rows.count; i++) {
		free(inventory->rows.items[i].tag);
		free(inventory->rows.items[i].name);
		json_decref(inventory->rows.items[i].description);
	}
	for (size_t i = 0; i < inventory->stores.count; i++)
		store_close(inventory->stores.items[i]);
	free(inventory->rows.items);
	free(inventory->stores.items);
}

static bool skip_failure(struct inventory *inventory, const char *name, const struct error *err)
{
	if (err->kind == ERROR_CANCELLED)
		return false;
	if (err->kind != ERROR_MISSING) {
		report_warning(inventory->options->report, "skipped %s: %s", name, err->message);
		inventory->failures++;
	}
	return true;
}

bool inventory_add_repository(struct inventory *inventory, const struct reference *reference, struct error *err)
{
	struct store *store = store_open(reference, inventory->options, err);
	SCOPED(strings) tags = { 0 };

	if (!store)
		return false;
	LIST_PUSH(&inventory->stores, store);
	if (!catalog_tags(store, &tags, err))
		return false;
	for (size_t i = 0; i < tags.count; i++) {
		struct inventory_row row = { store, string_copy(tags.items[i]),
					     reference_format(reference, tags.items[i], NULL), NULL };

		LIST_PUSH(&inventory->rows, row);
	}
	return true;
}

bool inventory_add_registry(struct inventory *inventory, const char *host, struct error *err)
{
	SCOPED(strings) repositories = { 0 };

	if (!store_list_repositories(host, inventory->options, &repositories, err))
		return false;
	for (size_t i = 0; i < repositories.count; i++) {
		AUTO_FREE char *name = string_format("%s/%s", host, repositories.items[i]);
		SCOPED(reference) reference = { 0 };
		bool added =
			reference_parse(&reference, name, err) && inventory_add_repository(inventory, &reference, err);

		if (!added && !skip_failure(inventory, name, err))
			return false;
	}
	return true;
}

static bool describe_row(void *context, size_t index, struct error *err)
{
	struct inventory *inventory = context;
	struct inventory_row *row = &inventory->rows.items[index];
	AUTO(image) *image = image_open(row->store, row->tag, err);

	if (image && !manifest_annotation(image->manifest.json, ANNOTATION_FORMAT)) {
		inventory->others++;
		return true;
	}
	row->description = image ? dataset_describe(image, inventory->options->report, err) : NULL;
	if (!row->description)
		return skip_failure(inventory, row->name, err);
	json_object_set_new(row->description, "reference", json_of_name(row->name));
	json_object_del(row->description, "layers");
	json_object_del(row->description, "provenance");
	return true;
}

bool inventory_describe(struct inventory *inventory, struct error *err)
{
	return pool_each(LISTING_THREADS, inventory->rows.count, describe_row, inventory, err);
}
