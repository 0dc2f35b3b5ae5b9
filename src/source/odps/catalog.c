#include "catalog.h"

#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/markup/xml.h"

/* The service allows a table 60,000. */
#define PARTITION_LIMIT 1000000

static void partition_release(struct partition *partition)
{
	partition_spec_release(&partition->spec);
	free(partition->dir);
	free(partition->stamp);
	*partition = (struct partition){ 0 };
}

static long long number_in(const json_t *schema, const char *name)
{
	const json_t *value = json_object_get(schema, name);

	return json_is_string(value) ? strtoll(json_string_value(value), NULL, 10) : json_integer_value(value);
}

static const json_t *keys_of(const struct table_catalog *catalog)
{
	return json_object_get(catalog->schema, "partitionKeys");
}

static const char *key_name(const struct table_catalog *catalog, size_t position)
{
	const char *name = json_string_value(json_object_get(json_array_get(keys_of(catalog), position), "name"));

	return name ? name : "";
}

bool table_catalog_parse_table(struct table_catalog *catalog, const struct buffer *reply, struct error *err)
{
	AUTO_FREE char *text = xml_find(reply, "Schema"), *type = xml_find(reply, "Type");
	AUTO_FREE char *id = xml_find(reply, "TableId");
	json_t *schema = catalog->schema = text ? json_loads(text, 0, NULL) : NULL;

	if (json_is_true(json_object_get(schema, "isVirtualView")) || (type && !strcasecmp(type, "VIRTUAL_VIEW"))) {
		error_set(err, "it is a view, and MaxCompute lets only tables be downloaded");
		return error_hint(err,
				  "store its rows with CREATE TABLE t AS SELECT * FROM the view, and bake that table");
	}
	if (!json_is_array(json_object_get(schema, "columns"))) {
		error_set(err, "the server's reply does not describe a table");
		return error_hint(err, "check --endpoint: it is the URL of MaxCompute's API, and usually ends in /api");
	}
	catalog->identity = string_format("%s %lld", id ? id : "", number_in(schema, "createTime"));
	catalog->is_managed = (!type || !strcasecmp(type, "MANAGED_TABLE")) &&
			      !json_string_length(json_object_get(schema, "storageHandler"));
	if (!json_array_size(keys_of(catalog))) {
		struct partition whole = { .dir = string_copy(""), .modified = number_in(schema, "lastModifiedTime") };

		whole.stamp = string_format("%lld %lld %lld", (long long)whole.modified,
					    number_in(schema, "lastDDLTime"), number_in(schema, "size"));
		LIST_PUSH(&catalog->partitions, whole);
	}
	return true;
}

struct page {
	struct table_catalog *catalog;
	const struct partition_spec *wanted;
	struct partition open;
	uint64_t created, altered, size;
	char *marker;
	bool is_listing, malformed;
};

static const char *attribute(const char **attributes, const char *name)
{
	for (; *attributes; attributes += 2)
		if (!strcmp(*attributes, name))
			return attributes[1];
	return "";
}

static void open_element(void *context, unsigned depth, const char *name, const char **attributes)
{
	struct page *page = context;

	if (depth == 2 && !strcmp(name, "Column")) {
		strings_add(&page->open.spec.keys, attribute(attributes, "Name"));
		strings_add(&page->open.spec.values, attribute(attributes, "Value"));
	}
}

static bool is_wanted(const struct partition_spec *spec, const struct partition_spec *wanted)
{
	for (size_t i = 0; i < wanted->keys.count; i++) {
		const char *value = partition_spec_value(spec, wanted->keys.items[i]);

		if (!value || strcmp(value, wanted->values.items[i]) != 0)
			return false;
	}
	return true;
}

static void end_partition(struct page *page)
{
	struct partition *open = &page->open;

	page->malformed |= open->spec.keys.count != json_array_size(keys_of(page->catalog));
	if (is_wanted(&open->spec, page->wanted)) {
		open->dir = partition_spec_dir(&open->spec);
		open->stamp = string_format("%lld %lld %lld %lld", (long long)open->modified, (long long)page->altered,
					    (long long)page->size, (long long)page->created);
		LIST_PUSH(&page->catalog->partitions, *open);
		*open = (struct partition){ 0 };
	}
	partition_release(open);
	page->created = page->altered = page->size = 0;
}

static void end_element(void *context, unsigned depth, const char *name, const char *text)
{
	struct page *page = context;
	uint64_t number;

	if (depth == 0) {
		page->is_listing = !strcmp(name, "Partitions");
	} else if (depth == 1 && !strcmp(name, "Partition")) {
		end_partition(page);
	} else if (depth == 1 && !strcmp(name, "Marker") && *text && !page->marker) {
		page->marker = string_copy(text);
	} else if (depth == 2 && text_to_u64(text, &number)) {
		if (!strcmp(name, "LastModifiedTime"))
			page->open.modified = (time_t)number;
		else if (!strcmp(name, "LastDDLTime"))
			page->altered = number;
		else if (!strcmp(name, "CreationTime"))
			page->created = number;
		else if (!strcmp(name, "PartitionSize"))
			page->size = number;
	}
}

bool table_catalog_parse_page(struct table_catalog *catalog, const struct partition_spec *wanted,
			      const struct buffer *reply, char **marker, struct error *err)
{
	struct page page = { catalog, wanted };
	bool whole = xml_walk(reply, open_element, end_element, &page);

	partition_release(&page.open);
	*marker = page.marker;
	return (whole && page.is_listing && !page.malformed) ||
	       error_set(err, "the server's list of partitions is cut or malformed");
}

static bool check_keys(const struct table_catalog *catalog, const struct partition_spec *wanted, struct error *err)
{
	size_t count = json_array_size(keys_of(catalog));
	SCOPED(buffer) names = { 0 };

	for (size_t k = 0; k < count; k++)
		buffer_format(&names, "%s%s", k ? ", " : "", key_name(catalog, k));
	for (size_t i = 0; i < wanted->keys.count; i++) {
		size_t k = 0;

		while (k < count && strcasecmp(key_name(catalog, k), wanted->keys.items[i]) != 0)
			k++;
		if (k < count)
			continue;
		error_of_kind(err, ERROR_USAGE, "the table has no partition key %s", wanted->keys.items[i]);
		return count ? error_hint(err, "its keys are %s", names.data)
			     : error_hint(err, "it is not partitioned: end the URL after its name");
	}
	return true;
}

/* The service narrows a listing by leading keys only. NULL when there are none. */
static char *leading_filter(const struct table_catalog *catalog, const struct partition_spec *wanted)
{
	struct buffer filter = { 0 };

	for (size_t k = 0; k < json_array_size(keys_of(catalog)); k++) {
		const char *value = partition_spec_value(wanted, key_name(catalog, k));

		if (!value || strpbrk(value, "'\"\\,=/"))
			break;
		buffer_format(&filter, "%s%s='%s'", k ? "," : "", key_name(catalog, k), value);
	}
	return filter.data;
}

static int compare_dirs(const void *a, const void *b)
{
	return strcmp(((const struct partition *)a)->dir, ((const struct partition *)b)->dir);
}

static bool resolve_partitions(struct table_catalog *catalog, const struct partition_spec *wanted, struct error *err)
{
	struct partition *items = catalog->partitions.items;

	if (!catalog->partitions.count) {
		error_of_kind(err, ERROR_MISSING, "the table has no %s",
			      wanted->keys.count ? "such partition" : "partitions");
		return error_hint(err,
				  "SHOW PARTITIONS lists them; values are matched whole and by case, and --include "
				  "takes patterns");
	}
	qsort(items, catalog->partitions.count, sizeof(*items), compare_dirs);
	for (size_t i = 1; i < catalog->partitions.count; i++)
		if (!compare_dirs(&items[i - 1], &items[i]))
			return error_set(err, "the server lists the partition %s twice", items[i].dir);
	return true;
}

static bool read_partitions(struct table_catalog *catalog, struct service *service, const struct table_url *address,
			    const char *path, struct error *err)
{
	AUTO_FREE char *filter = leading_filter(catalog, &address->wanted);
	SCOPED(strings) markers = { 0 };
	SCOPED(buffer) reply = { 0 };

	for (;;) {
		struct odps_request request = { "GET",
						path,
						{ { "partitions", "" },
						  { "expectmarker", "true" },
						  { "partition", filter },
						  { "curr_schema", address->schema },
						  { "marker",
						    markers.count ? markers.items[markers.count - 1] : NULL } } };
		AUTO_FREE char *marker = NULL;

		if (!service_call(service, &request, &reply, NULL, err) ||
		    !table_catalog_parse_page(catalog, &address->wanted, &reply, &marker, err))
			return false;
		if (catalog->partitions.count > PARTITION_LIMIT) {
			error_set(err, "it has more than the limit of %s partitions",
				  text_of_count(PARTITION_LIMIT).text);
			return error_hint(err, "name fewer of them in the URL, as in TABLE/dt=1");
		}
		if (!marker)
			return resolve_partitions(catalog, &address->wanted, err);
		if (strings_contain(&markers, marker))
			return error_set(err, "the server repeats a page of the listing, which would never end");
		strings_add(&markers, marker);
	}
}

bool table_catalog_read(struct table_catalog *catalog, struct service *service, const struct table_url *address,
			struct error *err)
{
	AUTO_FREE char *path = string_format("/projects/%s/tables/%s", address->project, address->table);
	struct odps_request request = { "GET", path, { { "curr_schema", address->schema } } };
	SCOPED(buffer) reply = { 0 };

	return service_call(service, &request, &reply, &catalog->read_at, err) &&
	       table_catalog_parse_table(catalog, &reply, err) && check_keys(catalog, &address->wanted, err) &&
	       (catalog->partitions.count || read_partitions(catalog, service, address, path, err));
}

const struct partition *table_catalog_find(const struct table_catalog *catalog, const char *dir)
{
	return bsearch(&(struct partition){ .dir = (char *)dir }, catalog->partitions.items, catalog->partitions.count,
		       sizeof(struct partition), compare_dirs);
}

void table_catalog_release(struct table_catalog *catalog)
{
	for (size_t i = 0; i < catalog->partitions.count; i++)
		partition_release(&catalog->partitions.items[i]);
	free(catalog->partitions.items);
	free(catalog->identity);
	json_decref(catalog->schema);
	*catalog = (struct table_catalog){ 0 };
}
