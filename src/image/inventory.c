#include "databake/image/inventory.h"

#include <string.h>

#include "databake/base/json_name.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "databake/image/dataset.h"
#include "databake/oci/provenance.h"
#include "databake/oci/snapshot.h"
#include "origin.h"

void inventory_release(struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->rows.count; i++) {
		free(inventory->rows.items[i].tag);
		free(inventory->rows.items[i].name);
		json_decref(inventory->rows.items[i].description);
	}
	for (size_t i = inventory->stores.count; i--;)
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
	if (!(store = snapshot_open(store, err)))
		return false;
	LIST_PUSH(&inventory->stores, store);
	if (!catalog_tags(store, &tags, err))
		return false;
	for (size_t i = 0; i < tags.count; i++) {
		if (!tag_matches(inventory->globs, tags.items[i]))
			continue;
		struct inventory_row row = { store, string_copy(tags.items[i]),
					     reference_format(reference, tags.items[i], NULL), NULL };

		LIST_PUSH(&inventory->rows, row);
	}
	return true;
}

bool inventory_add_registry(struct inventory *inventory, const char *host, const char *prefix, struct error *err)
{
	SCOPED(strings) repositories = { 0 };

	if (!store_list_repositories(host, inventory->options, &repositories, err))
		return false;
	for (size_t i = 0; i < repositories.count; i++) {
		if (!text_after(repositories.items[i], prefix))
			continue;
		AUTO_FREE char *name = string_format("%s/%s", host, repositories.items[i]);
		SCOPED(reference) reference = { 0 };
		bool added =
			reference_parse(&reference, name, err) && inventory_add_repository(inventory, &reference, err);

		if (!added && !skip_failure(inventory, name, err))
			return false;
	}
	return true;
}

static bool has_labels(const json_t *labels, const struct strings *wanted)
{
	for (size_t i = 0; i < wanted->count; i++) {
		const char *text = wanted->items[i], *end = strchrnul(text, '=');
		const char *value = json_string_value(json_object_getn(labels, text, (size_t)(end - text)));

		if (!value || (*end && strcmp(value, end + 1) != 0))
			return false;
	}
	return true;
}

static json_t *build_time(const struct inventory_row *row, const struct image *image)
{
	AUTO_FREE char *origin = store_get_origin(row->store, row->tag);
	double seconds = 0;

	provenance_time(row->store, &image->root.descriptor.digest, origin_plain_tag(origin, row->tag), &seconds,
			&(struct error){ 0 });
	return json_of_build_time(seconds);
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
	if (!has_labels(json_object_get(row->description, "labels"), inventory->labels)) {
		json_decref(TAKE(row->description));
		return true;
	}
	json_object_set_new(row->description, "built", build_time(row, image));
	json_object_set_new(row->description, "reference", json_of_name(row->name));
	json_object_del(row->description, "layers");
	json_object_del(row->description, "provenance");
	return true;
}

bool inventory_describe(struct inventory *inventory, struct error *err)
{
	return pool_each(SNAPSHOT_THREADS, inventory->rows.count, describe_row, inventory, err);
}
