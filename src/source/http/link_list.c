#include "link_list.h"

#include <string.h>
#include <strings.h>

#include "../common/remote.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/net/url.h"

static const char *const url_headings[] = { "url",         "urls",         "link",    "links", "cdnlink", "uri",
					    "downloadurl", "downloadlink", "fileurl", "href",  "address", NULL };
static const char *const name_headings[] = { "name", "filename", "file", "path", "filepath", "saveas", NULL };
static const char *const sha256_headings[] = { "sha256", "sha256sum", NULL };

/* Each is -1 when the list has no such column. */
struct columns {
	int url, name, sha256;
	unsigned count; /* of the header; 0 without one */
};

static bool is_url(const char *cell)
{
	return !strncasecmp(cell, "http://", 7) || !strncasecmp(cell, "https://", 8) ||
	       !strncasecmp(cell, "ftp://", 6) || !strncasecmp(cell, "ftps://", 7);
}

static int find_url(const struct table_row *row)
{
	for (unsigned i = 0; i < row->count; i++)
		if (is_url(row->cells[i]))
			return (int)i;
	return -1;
}

static bool is_header(const struct table_row *row)
{
	return find_url(row) < 0 && (table_column(row, url_headings) >= 0 || table_column(row, name_headings) >= 0);
}

static bool holds_hash_column(const char *cell)
{
	while ((cell = strpbrk(cell, ",;|"))) {
		cell++;
		AUTO_FREE char *column = string_copy_n(cell, strcspn(cell, ",;|"));

		if (remote_parse_sha256(&(struct digest){ 0 }, column))
			return true;
	}
	return false;
}

static bool fits(const struct table_row *row)
{
	int url = find_url(row);

	if (url < 0)
		return is_header(row);
	/* A space, a tab or a hash after a link shows that the list uses another separator. */
	return !strpbrk(row->cells[url], " \t") && !holds_hash_column(row->cells[url]);
}

/* With no header, a hash is known by its look, and the one other cell is the name. */
static bool guess_columns(const struct table_row *row, struct columns *columns, struct error *err)
{
	struct digest digest;

	*columns = (struct columns){ find_url(row), -1, -1, 0 };
	for (int i = 0; i < (int)row->count && columns->url >= 0; i++) {
		if (i == columns->url || !*row->cells[i])
			continue;
		if (columns->sha256 < 0 && remote_parse_sha256(&digest, row->cells[i])) {
			columns->sha256 = i;
		} else if (columns->name < 0 && !is_url(row->cells[i])) {
			columns->name = i;
		} else {
			error_set(err, "it has %u columns, and nothing says what they are", row->count);
			return error_hint(err, "start the list with a header row that has `name` and `url`");
		}
	}
	return true;
}

static const char *cell(const struct table_row *row, int column)
{
	return column < 0 ? "" : table_cell(row, (unsigned)column);
}

/* A space inside a link splits it. If the rest became the file's name, the link's secrets would end up in the image. */
static bool is_piece_of_link(const char *name)
{
	const char *mark = strpbrk(name, "?&"), *at = strchr(name, '@');

	return strstr(name, "://") || (mark && mark[strcspn(mark, "= /")] == '=') ||
	       (at && name + strcspn(name, ":") < at && strchr(at, '/'));
}

static bool read_row(const struct table_row *row, struct columns columns, struct links *links, struct error *err)
{
	SCOPED(url) parsed = { 0 };
	struct digest digest;

	if (!columns.count && !guess_columns(row, &columns, err))
		return false;
	if (columns.count && row->count > columns.count) {
		error_set(err, "it has %u cells, and the header has %u", row->count, columns.count);
		return error_hint(err, "put quotes around a link or name that holds the separator");
	}
	const char *url = cell(row, columns.url), *name = cell(row, columns.name), *hash = cell(row, columns.sha256);

	if (!is_url(url)) {
		error_set(err, "it has no link that starts with http://, https://, ftp:// or ftps://");
		return error_hint(err, "correct the line, or start it with # to leave it out");
	}
	if (!url_parse(&parsed, url, err))
		return false;
	if (is_piece_of_link(name)) {
		error_set(err, "what stands in the place of its file's name looks like a part of a link");
		return error_hint(err, "write one link a line, and a space in a link as %%20");
	}
	if (!text_is_utf8(name)) {
		error_set(err, "its file name is not UTF-8");
		return error_hint(err, "save the list as UTF-8");
	}
	if (*hash && !remote_parse_sha256(&digest, hash))
		return error_set(err, "its SHA-256 is not 64 hex digits");
	struct link link = { .url = string_copy(url), .name = *name ? string_copy(name) : NULL, .line = row->line };

	if (*hash)
		*(link.sha256 = NEW(struct digest)) = digest;
	LIST_PUSH(links, link);
	return true;
}

static bool read_header(const struct table_row *header, const struct table_row *first, struct columns *columns,
			struct error *err)
{
	*columns = (struct columns){ table_column(header, url_headings), table_column(header, name_headings),
				     table_column(header, sha256_headings), header->count };
	if (columns->url < 0)
		columns->url = find_url(first);
	if (columns->name < 0 && columns->sha256 < 0 && header->count == 2 && first->count == 2)
		return error_set(err, "line %u: no column is headed `name`; to use none, keep only the `url` column",
				 header->line);
	return true;
}

/* Lists that were joined with `cat` have their header more than once. */
static bool repeats(const struct table_row *row, const struct table_row *header)
{
	for (unsigned i = 0; i < MAX(row->count, header->count); i++)
		if (strcmp(table_cell(row, i), table_cell(header, i)) != 0)
			return false;
	return true;
}

/* A row with something like a URL in it is no title: skipping a mistyped link would lose a file. */
static bool is_title(const struct table_row *row)
{
	for (unsigned i = 0; i < row->count; i++)
		if (strchr(row->cells[i], '/') && strchr(row->cells[i], '.') && !strchr(row->cells[i], ' '))
			return false;
	return true;
}

/* The number of rows before the data. If there is a header, it is the last of them. */
static size_t count_preamble(const struct table *table, bool *has_header)
{
	size_t titles = 0, through_header = 0;

	for (size_t i = 0; i < table->count && find_url(&table->items[i]) < 0; i++) {
		if (is_header(&table->items[i]))
			through_header = i + 1;
		if (titles == i && is_title(&table->items[i]))
			titles++;
	}
	*has_header = through_header > 0;
	return *has_header ? through_header : titles;
}

/*
 * Without a header, one hash after a comma makes the comma the separator of the whole list. A row LINK,TEXT may then be
 * a link and a name, or one link that holds a comma. The same goes for semicolons and bars.
 */
static bool check_unambiguous(const struct table *table, const struct table_row *first, const struct links *links,
			      struct error *err)
{
	const struct link *hashed = NULL, *named = NULL;

	if (!strchr(",;|", table->separator) || !is_url(first->cells[0]))
		return true;
	for (const struct link *link = links->items; link < links->items + links->count; link++) {
		if (link->sha256)
			hashed = link;
		else if (link->name && !named)
			named = link;
	}
	if (!hashed || !named)
		return true;
	error_set(err, "line %u: \"%c\" may be a part of the link here, or separate columns as on line %u", named->line,
		  table->separator, hashed->line);
	return error_hint(err, "start the list with a header row, or separate its columns with tabs");
}

static bool read_table(const struct table *table, struct links *links, struct error *err)
{
	struct columns columns = { 0 };
	bool has_header;
	size_t first = count_preamble(table, &has_header);

	if (first == table->count) {
		error_set(err, "it holds no links");
		return error_hint(err, "write one http:// or https:// URL a line, or `name` and `url` columns");
	}
	if (has_header && !read_header(&table->items[first - 1], &table->items[first], &columns, err))
		return false;
	for (const struct table_row *row = table->items + first; row < table->items + table->count; row++)
		if (!(has_header && repeats(row, &table->items[first - 1])) && !read_row(row, columns, links, err))
			return error_wrap(err, "line %u", row->line);
	return has_header || check_unambiguous(table, &table->items[first], links, err);
}

bool link_list_parse(const char *text, struct links *links, struct error *err)
{
	SCOPED(table) table = { 0 };

	return table_parse(&table, text, fits, err) && read_table(&table, links, err);
}

bool link_list_load(const char *path, struct links *links, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	return file_read_text(path, &text, TABLE_SIZE_LIMIT, err) && link_list_parse(buffer_text(&text), links, err);
}
