#include "databake/tree/path_map.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/table.h"
#include "databake/tree/path.h"

#define ROWS_NAMED 5
#define ROW_HINT "give each line an old and a new path, separated by a tab or a comma; put a path with spaces in quotes"

struct move {
	const char *from;
	const char *key; /* `from` with composed accents */
	const char *to;  /* NULL for a line that was taken for a title, which no file may be named after */
	unsigned line;
	bool into_dir;
	bool optional; /* it may be a header in words that we do not know */
	atomic_bool used;
};

struct path_map {
	char *file;
	struct table table;
	struct move *items; /* sorted by `key`, then by `from` */
	size_t count, capacity;
	pthread_mutex_t lock; /* over the table's arena, once it is loaded */
};

struct columns {
	unsigned from, to, count;
};

static const char *const old_headings[] = { "old",        "oldpath",  "oldname", "from", "source", "src",      "before",
					    "sourcepath", "original", "file",    "path", "name",   "filename", NULL };
static const char *const new_headings[] = { "new", "newpath", "newname", "to",         "destination",     "dest",
					    "dst", "target",  "after",   "targetpath", "destinationpath", NULL };

static bool is_header(const struct table_row *row)
{
	return table_column(row, old_headings) >= 0 && table_column(row, new_headings) >= 0;
}

static bool fits(const struct table_row *row)
{
	return row->count == 2 || is_header(row);
}

/* A table typed on Windows separates its directories with backslashes. */
static void use_slashes(char *path)
{
	if (!strchr(path, '/'))
		for (char *c = path; (c = strchr(c, '\\'));)
			*c = '/';
}

static bool add_move(struct path_map *map, const struct table_row *row, struct columns columns, struct error *err)
{
	if (row->count > columns.count || !*table_cell(row, columns.from) || !*table_cell(row, columns.to)) {
		error_set(err, "expected an old and a new path, but found %s",
			  row->count > columns.count ? "more columns" : "only one");
		return error_hint(err, ROW_HINT);
	}
	char *from = row->cells[columns.from], *to = row->cells[columns.to];
	bool may_be_header = !strpbrk(from, "./\\") && !strpbrk(to, "./\\");

	if (text_is_utf8(from) && !text_is_utf8(to)) {
		error_set(err, "the new path is not UTF-8");
		return error_hint(err, "save the file as UTF-8");
	}
	use_slashes(from);
	use_slashes(to);
	if (text_ends_with(from, "/")) {
		error_set(err, "the old path %s is a directory, but each row moves one file", from);
		return error_hint(err, "if the new path comes first, add the header `new,old`");
	}
	bool into_dir = text_ends_with(to, "/");
	if (!path_clean(from, err) || !path_clean(to, err))
		return false;
	if (into_dir) {
		AUTO_FREE char *joined = path_join(to, path_name(from));

		to = arena_string(&map->table.arena, joined, strlen(joined));
	}
	if (!*from || !*to)
		return error_set(err, "a path names the root, not a file");
	struct move move = { .from = from, .to = to, .line = row->line, .into_dir = into_dir };
	move.optional = may_be_header && row == &map->table.items[map->table.body];
	LIST_PUSH(map, move);
	return true;
}

/* The row after the header, if one of the first rows is a header; else the first row that fits. */
static size_t find_columns(const struct table *table, struct columns *columns)
{
	*columns = (struct columns){ .from = 0, .to = 1, .count = 2 };
	for (size_t i = table->body; i < table->count; i++) {
		const struct table_row *row = &table->items[i];

		if (is_header(row)) {
			*columns = (struct columns){ table_column(row, old_headings), table_column(row, new_headings),
						     row->count };
			return i + 1;
		}
		if (i >= table->body + 4)
			break;
	}
	return table->body < table->count ? table->body : 0;
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct move *)a)->key, ((const struct move *)b)->key);
}

static int compare_paths(const void *a, const void *b)
{
	int order = compare_keys(a, b);

	return order ? order : strcmp(((const struct move *)a)->from, ((const struct move *)b)->from);
}

static int compare_moves(const void *a, const void *b)
{
	unsigned line_a = ((const struct move *)a)->line, line_b = ((const struct move *)b)->line;
	int order = compare_paths(a, b);

	return order ? order : (line_a > line_b) - (line_a < line_b);
}

static bool merge_repeats(struct path_map *map, struct error *err)
{
	size_t kept = 0;

	for (struct move *move = map->items; move < map->items + map->count; move++) {
		AUTO_FREE char *key = path_compose(move->from);

		move->key = key ? arena_string(&map->table.arena, key, strlen(key)) : move->from;
	}
	qsort(map->items, map->count, sizeof(*map->items), compare_moves);
	for (size_t i = 0; i < map->count; i++) {
		const struct move *move = &map->items[i];
		struct move *last = kept ? &map->items[kept - 1] : NULL;

		if (!last || compare_paths(last, move))
			map->items[kept++] = *move;
		else if (!last->to)
			*last = *move;
		else if (strcmp(last->to, move->to))
			return error_set(err, "lines %u and %u move %s to different places: %s and %s", last->line,
					 move->line, move->from, last->to, move->to);
	}
	map->count = kept;
	return true;
}

static int compare_targets(const void *a, const void *b)
{
	const struct move *left = *(const struct move *const *)a, *right = *(const struct move *const *)b;
	int order = strcmp(left->to, right->to);

	return order ? order : (left->line > right->line) - (left->line < right->line);
}

/* Catches a list of labels, whose second column was meant as directories. */
static bool check_targets(const struct path_map *map, struct error *err)
{
	AUTO_FREE const struct move **moves = memory_zeroed(map->count, sizeof(*moves));
	size_t count = 0;

	for (size_t i = 0; i < map->count; i++)
		if (map->items[i].to)
			moves[count++] = &map->items[i];
	qsort(moves, count, sizeof(*moves), compare_targets);
	for (size_t i = 1; i < count; i++) {
		if (strcmp(moves[i - 1]->to, moves[i]->to))
			continue;
		error_set(err, "lines %u and %u give two files the one path %s", moves[i - 1]->line, moves[i]->line,
			  moves[i]->to);
		return error_hint(err, "to move files into a directory, end its name with a slash: %s/", moves[i]->to);
	}
	return true;
}

static bool read_moves(struct path_map *map, struct error *err)
{
	struct columns columns;
	size_t first = find_columns(&map->table, &columns);

	if (first == map->table.count) {
		error_set(err, "it lists no paths");
		return error_hint(err, ROW_HINT);
	}
	for (size_t i = 0; i < map->table.count; i++) {
		const struct table_row *row = &map->table.items[i];
		struct move title = { .from = row->cells[0], .line = row->line, .optional = true };

		if (i >= first && !add_move(map, row, columns, err))
			return error_wrap(err, "line %u", row->line);
		if (i < first && !is_header(row))
			LIST_PUSH(map, title);
	}
	return merge_repeats(map, err) && check_targets(map, err);
}

struct path_map *path_map_load(const char *file, struct error *err)
{
	AUTO(path_map) *map = NEW(struct path_map);

	map->file = string_copy(file);
	pthread_mutex_init(&map->lock, NULL);
	if (table_load(&map->table, file, fits, err) && (read_moves(map, err) || error_wrap(err, "%s", file)))
		return TAKE(map);
	error_wrap(err, "--path-map");
	err->kind = ERROR_USAGE;
	return NULL;
}

/* A file that only moves into a directory keeps the bytes of its name, however the row spells them. */
static const char *keep_name(struct path_map *map, const struct move *move, const char *path)
{
	AUTO_FREE char *to = string_format("%.*s%s", (int)(path_name(move->to) - move->to), move->to, path_name(path));
	const char *kept;

	pthread_mutex_lock(&map->lock);
	kept = arena_string(&map->table.arena, to, strlen(to));
	pthread_mutex_unlock(&map->lock);
	return kept;
}

const char *path_map_find(struct path_map *map, const char *path)
{
	AUTO_FREE char *composed = path_compose(path);
	struct move wanted = { .from = path, .key = composed ? composed : path };
	struct move *exact = bsearch(&wanted, map->items, map->count, sizeof(wanted), compare_paths);
	struct move *move = exact ? exact : bsearch(&wanted, map->items, map->count, sizeof(wanted), compare_keys);

	if (!move)
		return NULL;
	atomic_store_explicit(&move->used, true, memory_order_relaxed);
	return !exact && move->into_dir ? keep_name(map, move, path) : move->to;
}

static bool has_path(const struct entries *sorted, const char *path)
{
	size_t at = entries_search(sorted, path);

	return at < sorted->count && strcmp(sorted->items[at]->path, path) == 0;
}

void path_map_recall(struct path_map *map, const char *into, const struct entries *sorted)
{
	SCOPED(tree) composed = { 0 };

	for (size_t i = 0; i < sorted->count; i++) {
		AUTO_FREE char *path = path_compose(sorted->items[i]->path);

		if (path)
			tree_add(&composed, &(struct entry){ .path = path });
	}
	entries_sort(&composed.entries);
	for (struct move *move = map->items; move < map->items + map->count; move++) {
		AUTO_FREE char *path = move->to ? path_join(into, move->to) : NULL,
			       *key = path ? path_compose(path) : NULL;

		if (path && (key ? has_path(&composed.entries, key) : has_path(sorted, path)))
			move->used = true;
	}
}

bool path_map_check_used(const struct path_map *map, struct error *err)
{
	SCOPED(buffer) names = { 0 };
	size_t unused = 0, used = 0;

	for (size_t i = 0; i < map->count; i++)
		used += map->items[i].used;
	for (size_t i = 0; i < map->count; i++) {
		const struct move *move = &map->items[i];

		if (move->used && !move->to) {
			error_set(err, "--path-map: %s: line %u: expected one new path for %s", map->file, move->line,
				  move->from);
			return error_hint(err, ROW_HINT);
		}
		if (move->used || !move->to || (move->optional && used))
			continue;
		if (unused++ < ROWS_NAMED)
			buffer_format(&names, "%s%s (line %u)", names.size ? ", " : "", move->from, move->line);
	}
	if (!unused)
		return true;
	error_set(err, "--path-map: %s: %s row%s matched no file: %s%s", map->file, text_of_count(unused).text,
		  text_plural(unused), names.data, unused > ROWS_NAMED ? ", ..." : "");
	return error_hint(err, "write each old path as --dry-run shows it without --path-map and --into");
}

struct digest path_map_digest(const struct path_map *map)
{
	struct sha256 hash;

	sha256_begin(&hash);
	for (size_t i = 0; i < map->count; i++) {
		if (!map->items[i].to)
			continue;
		sha256_add_text(&hash, map->items[i].from);
		sha256_add_text(&hash, map->items[i].to);
		sha256_add_number(&hash, map->items[i].into_dir);
	}
	return sha256_end(&hash);
}

void path_map_close(struct path_map *map)
{
	if (!map)
		return;
	table_release(&map->table);
	pthread_mutex_destroy(&map->lock);
	free(map->items);
	free(map->file);
	free(map);
}
