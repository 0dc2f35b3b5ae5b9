/*
 * A table is a text file of rows and columns, as spreadsheets save them and people type them. Tabs, commas, semicolons,
 * bars or runs of spaces separate its cells. A cell may be quoted as in CSV, and a line that starts with `#` is a
 * comment. A table owns its rows. Once it is parsed, any thread may read it.
 */
#pragma once

#include "databake/base/memory.h"

#define TABLE_SIZE_LIMIT GiB
#define TABLE_COLUMN_LIMIT 256

/* Has at least one cell. Cells are trimmed and unquoted, and empty ones at the end of a row are left out. */
struct table_row {
	char **cells;
	unsigned count;
	unsigned line; /* where it starts, counted from 1 */
};

/* Starts zeroed, and owns its rows. Blank rows and comments are not among them; titles and headers are. */
struct table {
	struct table_row *items;
	size_t count, capacity;
	size_t body; /* the first row that fits, or `count`: those before it are a title */
	char separator;
	struct arena arena;
};

/*
 * Whether a row looks like the caller's data or its header. The parser tries each separator on the first rows, and uses
 * the one under which most of them fit. In a tie, it uses the first of those named above.
 */
typedef bool table_fits(const struct table_row *row);

/* Errors start with "line N: ". Release the table after a failure too. */
bool table_parse(struct table *table, const char *text, table_fits *fits, struct error *err);
/* The same for a file in any encoding that file_read_text() knows. Errors name the file. */
bool table_load(struct table *table, const char *file, table_fits *fits, struct error *err);
void table_release(struct table *table);

/* "" past the end of the row. */
const char *table_cell(const struct table_row *row, unsigned column);
/*
 * The first column whose heading is in the NULL-terminated `names`, or -1. Case, spaces, "_" and "-" in a heading are
 * ignored, so write the names as "filename".
 */
int table_column(const struct table_row *header, const char *const *names);
