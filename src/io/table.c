#include "databake/io/table.h"

#include <stdint.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"

#define SEPARATORS "\t,;| "
#define SAMPLE_ROWS 1000

struct scanner {
	const char *at;
	unsigned line;
	char separator; /* ' ' stands for any run of spaces and tabs */
};

static bool is_line_end(char c)
{
	return c == '\0' || c == '\n' || c == '\r';
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static bool at_cell_end(const struct scanner *scanner)
{
	char c = *scanner->at;

	return is_line_end(c) || c == scanner->separator || (scanner->separator == ' ' && is_blank(c));
}

/* Text from a web page brings no-break spaces, and files joined with cat bring byte order marks. */
static const char *const paddings[] = { " ", "\t", "\xC2\xA0", BYTE_ORDER_MARK };

static size_t padding_at(const char *text)
{
	for (size_t i = 0; i < COUNT_OF(paddings); i++)
		if (*text == *paddings[i] && text_after(text, paddings[i]))
			return strlen(paddings[i]);
	return 0;
}

static void skip_blanks(struct scanner *scanner)
{
	while (padding_at(scanner->at) && !(*scanner->at == '\t' && scanner->separator == '\t'))
		scanner->at += padding_at(scanner->at);
}

static void skip_line(struct scanner *scanner)
{
	scanner->at += strcspn(scanner->at, "\r\n");
	/* Python's csv module on Windows ends lines with CR CR LF. */
	size_t returns = strspn(scanner->at, "\r");
	if (scanner->at[returns] == '\n')
		scanner->at += returns + 1;
	else if (returns) {
		scanner->at += returns;
		scanner->line += returns - 1;
	}
	scanner->line++;
}

static bool scan_quoted(struct scanner *scanner, struct buffer *cell, struct error *err)
{
	unsigned first_line = scanner->line;

	for (scanner->at++; scanner->at[0] != '"' || scanner->at[1] == '"'; scanner->at++) {
		if (!*scanner->at)
			return error_of_kind(err, ERROR_USAGE, "line %u: a quote is never closed", first_line);
		scanner->at += *scanner->at == '"';
		scanner->line += *scanner->at == '\n';
		buffer_add_char(cell, *scanner->at);
	}
	scanner->at++;
	if (scanner->separator != ' ')
		skip_blanks(scanner);
	if (at_cell_end(scanner))
		return true;
	error_of_kind(err, ERROR_USAGE, "line %u: text follows a closing quote", scanner->line);
	return error_hint(err, "put the whole cell in quotes, and write a quote inside it twice");
}

static bool scan_cell(struct scanner *scanner, struct buffer *cell, struct error *err)
{
	const char *start = scanner->at, *end = start;

	buffer_truncate(cell, 0);
	if (*start == '"')
		return scan_quoted(scanner, cell, err);
	while (!at_cell_end(scanner)) {
		size_t padding = padding_at(scanner->at);

		scanner->at += MAX(padding, 1);
		end = padding ? end : scanner->at;
	}
	buffer_add(cell, start, end - start);
	return true;
}

static void add_row(struct table *table, struct table_row row, char *const *cells)
{
	if (!row.count)
		return;
	row.cells = arena_alloc(&table->arena, row.count * sizeof(*cells));
	memcpy(row.cells, cells, row.count * sizeof(*cells));
	LIST_PUSH(table, row);
}

/* Adds the row unless it is blank or a comment. */
static bool scan_row(struct scanner *scanner, struct table *table, struct buffer *cell, struct error *err)
{
	char *cells[TABLE_COLUMN_LIMIT];
	struct table_row row = { .line = scanner->line };

	skip_blanks(scanner);
	bool comment = *scanner->at == '#';
	for (unsigned column = 0; !comment && !is_line_end(*scanner->at); column++) {
		if (!scan_cell(scanner, cell, err))
			return false;
		if (cell->size && column >= TABLE_COLUMN_LIMIT) {
			/* The cells so far are kept, so that choose_separator() can still score this row. */
			add_row(table, row, cells);
			error_of_kind(err, ERROR_USAGE, "line %u: more than %d columns", row.line, TABLE_COLUMN_LIMIT);
			return error_hint(err, "save it again with only the columns that are needed");
		}
		while (cell->size && row.count < column)
			cells[row.count++] = arena_string(&table->arena, "", 0);
		if (cell->size)
			cells[row.count++] = arena_string(&table->arena, cell->data, cell->size);
		scanner->at += !is_line_end(*scanner->at);
		skip_blanks(scanner);
	}
	skip_line(scanner);
	add_row(table, row, cells);
	return true;
}

static bool scan_rows(struct table *table, const char *text, char separator, size_t limit, struct error *err)
{
	struct scanner scanner = { .at = text, .line = 1, .separator = separator };
	SCOPED(buffer) cell = { 0 };

	while (*scanner.at && table->count < limit)
		if (!scan_row(&scanner, table, &cell, err))
			return false;
	return true;
}

static char choose_separator(const char *text, table_fits *fits)
{
	char best = SEPARATORS[0];
	size_t best_score = 0;

	for (const char *separator = SEPARATORS; *separator; separator++) {
		SCOPED(table) sample = { 0 };
		struct error ignored;
		/* Of two separators under which as many rows fit, one that can read them all is the better. */
		size_t score = scan_rows(&sample, text, *separator, SAMPLE_ROWS, &ignored);

		for (size_t i = 0; i < sample.count; i++)
			score += fits(&sample.items[i]) ? 2 : 0;
		if (score > best_score) {
			best = *separator;
			best_score = score;
		}
	}
	return best;
}

bool table_parse(struct table *table, const char *text, table_fits *fits, struct error *err)
{
	table->separator = choose_separator(text, fits);
	if (!scan_rows(table, text, table->separator, SIZE_MAX, err))
		return false;
	while (table->body < table->count && !fits(&table->items[table->body]))
		table->body++;
	return true;
}

bool table_load(struct table *table, const char *file, table_fits *fits, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	if (!file_read_text(file, &text, TABLE_SIZE_LIMIT, err))
		return false;
	return table_parse(table, buffer_text(&text), fits, err) || error_wrap(err, "%s", file);
}

void table_release(struct table *table)
{
	free(table->items);
	arena_release(&table->arena);
	*table = (struct table){ 0 };
}

const char *table_cell(const struct table_row *row, unsigned column)
{
	return column < row->count ? row->cells[column] : "";
}

static bool heading_is(const char *heading, const char *name)
{
	for (; *heading; heading++) {
		int lower = *heading >= 'A' && *heading <= 'Z' ? *heading - 'A' + 'a' : *heading;

		if (!strchr(" _-", lower) && lower != *name++)
			return false;
	}
	return !*name;
}

int table_column(const struct table_row *header, const char *const *names)
{
	for (unsigned column = 0; column < header->count; column++)
		for (const char *const *name = names; *name; name++)
			if (heading_is(header->cells[column], *name))
				return (int)column;
	return -1;
}
