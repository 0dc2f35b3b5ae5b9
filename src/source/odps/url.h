/*
 * This module parses odps://PROJECT[/schemas/SCHEMA]/tables/TABLE[/KEY=VALUE...], and names the directories of
 * partitions. Any thread may call.
 */
#pragma once

#include "databake/base/buffer.h"

/* Keys and their values, pair by pair. Starts zeroed. */
struct partition_spec {
	struct strings keys, values;
};
/* "k=v/k2=v2/", escaped as Hive does; "" when there are no keys. The caller frees it. */
char *partition_spec_dir(const struct partition_spec *spec);
/* The value of a key, whatever the key's case; or NULL. */
const char *partition_spec_value(const struct partition_spec *spec, const char *key);
void partition_spec_release(struct partition_spec *spec);

/* Starts zeroed and owns its texts. The names hold nothing that a URL would have to escape. */
struct table_url {
	char *project, *schema, *table; /* `schema` may be NULL */
	struct partition_spec wanted;
};
/* Failures are ERROR_USAGE. */
bool table_url_parse(struct table_url *address, const char *from, struct error *err);
void table_url_release(struct table_url *address);
