/* Any text as a table, and as a path map. */
#include <stdint.h>
#include <sys/mman.h>

#include "databake/io/file.h"
#include "databake/io/table.h"
#include "databake/tree/path.h"
#include "databake/tree/path_map.h"

static bool has_two_cells(const struct table_row *row)
{
	return row->count == 2;
}

/* Whatever a map moves a file to stays inside the image. */
static void move_cells(const struct table *table, const uint8_t *data, size_t size)
{
	AUTO_FD int fd = memfd_create("map", 0);
	AUTO_FREE char *file = string_format("/proc/self/fd/%d", fd);
	struct error err;
	AUTO(path_map) *map = file_write_all(fd, data, size, &err) ? path_map_load(file, &err) : NULL;

	for (size_t i = 0; map && i < table->count; i++) {
		AUTO_FREE char *moved = string_copy(path_map_find(map, table->items[i].cells[0]));

		if (moved && (*moved == '/' || !path_clean(moved, &err)))
			abort();
	}
	if (map)
		path_map_check_used(map, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	SCOPED(table) table = { 0 };
	struct error err;

	if (!table_parse(&table, text, has_two_cells, &err))
		return 0;
	for (size_t i = 0; i < table.count; i++) {
		const struct table_row *row = &table.items[i];

		if (!row->count || !*row->cells[row->count - 1] || (i && row->line <= row[-1].line))
			abort();
		table_column(row, (const char *const[]){ "url", NULL });
	}
	move_cells(&table, data, size);
	return 0;
}
