/* A catalog holds a table's columns and partitions, as MaxCompute's API describes them. */
#pragma once

#include <jansson.h>

#include "service.h"
#include "url.h"

/* A table without partition keys counts as one partition, with an empty spec. */
struct partition {
	struct partition_spec spec;
	char *dir;
	char *stamp;     /* its times and stored size, which change with its rows */
	time_t modified; /* 0 when the service does not say */
};

/* Starts zeroed and owns what it holds. */
struct table_catalog {
	json_t *schema;
	char *identity;  /* differs for a table that was dropped and made again */
	bool is_managed; /* the service itself stores the rows, so it knows when they change */
	time_t read_at;  /* by the server's clock */
	struct {
		struct partition *items;
		size_t count, capacity;
	} partitions; /* that the URL names, sorted by directory */
};
/* A view is an error, and so is a URL that names no partition. */
bool table_catalog_read(struct table_catalog *catalog, struct service *service, const struct table_url *address,
			struct error *err);
const struct partition *table_catalog_find(const struct table_catalog *catalog, const char *dir);
void table_catalog_release(struct table_catalog *catalog);

/* The two kinds of reply. *marker is left NULL by the last page; the caller frees it. */
bool table_catalog_parse_table(struct table_catalog *catalog, const struct buffer *reply, struct error *err);
bool table_catalog_parse_page(struct table_catalog *catalog, const struct partition_spec *wanted,
			      const struct buffer *reply, char **marker, struct error *err);
