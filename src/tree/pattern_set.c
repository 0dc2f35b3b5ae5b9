/*
 * Each pattern is filed under one key: "/a/b" if a matching path must start with those parts, "b" if it must have such
 * a part somewhere, and "" if neither is known. A search looks up every key that its path has.
 */
#include "databake/tree/pattern_set.h"

#include <string.h>

#include "databake/base/buffer.h"
#include "databake/base/hash_table.h"
#include "databake/tree/path.h"

struct filed_pattern {
	const char *text;
	size_t id;
	const struct filed_pattern *next;
};

struct bucket {
	struct hash_key key;
	const struct filed_pattern *first;
};

struct pattern_set {
	struct hash_table by_key;
	struct hash_table by_dir;   /* under each directory above the literal parts that a pattern starts with */
	struct hash_table by_start; /* under those parts, if its key is another */
	bool has_names;             /* some key is a part */
	bool matches_any_depth;
	struct arena arena;
};

static struct hash_key key_of(const void *context, const void *item)
{
	(void)context;
	return ((const struct bucket *)item)->key;
}

struct pattern_set *pattern_set_open(void)
{
	struct pattern_set *set = NEW(struct pattern_set);

	set->by_key = set->by_dir = set->by_start = HASH_TABLE(struct bucket, key_of, NULL);
	return set;
}

void pattern_set_close(struct pattern_set *set)
{
	if (!set)
		return;
	hash_table_release(&set->by_key);
	hash_table_release(&set->by_dir);
	hash_table_release(&set->by_start);
	arena_release(&set->arena);
	free(set);
}

/* Adds a slash and the first part of `path`, with composed accents. Returns where that part starts in the key. */
static size_t add_part(struct buffer *key, const char *path)
{
	size_t start = key->size + 1;

	buffer_add_char(key, '/');
	buffer_add(key, path, strcspn(path, "/"));

	AUTO_FREE char *composed = path_compose(key->data + start);

	if (composed) {
		buffer_truncate(key, start);
		buffer_add_string(key, composed);
	}
	return start;
}

static void unescape(struct buffer *key, size_t start)
{
	size_t end = start;

	for (const char *at = key->data + start; *at; at++) {
		at += *at == '\\' && at[1];
		key->data[end++] = *at;
	}
	buffer_truncate(key, end);
}

static void file_under(struct pattern_set *set, struct hash_table *table, const char *key, size_t size,
		       struct filed_pattern pattern)
{
	struct bucket *bucket = hash_table_find(table, (struct hash_key){ key, size });
	struct filed_pattern *filed = arena_alloc(&set->arena, sizeof(*filed));

	*filed = pattern;
	filed->next = bucket ? bucket->first : NULL;
	if (bucket)
		bucket->first = filed;
	else
		hash_table_add(table, &(struct bucket){ { key, size }, filed });
}

void pattern_set_add(struct pattern_set *set, const char *pattern, size_t id)
{
	const struct filed_pattern filed = { arena_string(&set->arena, pattern, strlen(pattern)), id };
	bool is_anchored = path_strip(pattern, 1) != NULL, is_literal = true;
	size_t start = 0,
	       name = 0; /* where the leading literal parts end, and where the last part starts if it is one */
	SCOPED(buffer) parts = { 0 };

	for (const char *part = pattern; part; part = path_strip(part, 1)) {
		if (strchr("/", part[*part == '.']))
			continue;
		name = add_part(&parts, part);
		if (!path_is_literal(parts.data + name)) {
			is_literal = false;
			name = 0;
			continue;
		}
		unescape(&parts, name);
		start = is_literal && is_anchored ? parts.size : start;
	}
	const char *key = arena_string(&set->arena, buffer_text(&parts), parts.size);
	bool by_name = name && start < parts.size;

	set->has_names |= by_name;
	set->matches_any_depth |= !is_anchored;
	file_under(set, &set->by_key, by_name ? key + name : key, by_name ? parts.size - name : start, filed);
	if (is_anchored && by_name)
		file_under(set, &set->by_start, key, start, filed);
	for (size_t i = 1; is_anchored && i < start; i++)
		if (key[i] == '/')
			file_under(set, &set->by_dir, key, i, filed);
}

struct search {
	pattern_visitor *visit;
	void *context;
};

static bool visit_bucket(const struct search *search, const struct hash_table *table, const char *key, size_t size)
{
	const struct bucket *bucket = table->count ? hash_table_find(table, (struct hash_key){ key, size }) : NULL;

	for (const struct filed_pattern *at = bucket ? bucket->first : NULL; at; at = at->next)
		if (search->visit(search->context, at->text, at->id))
			return true;
	return false;
}

static bool search_path(const struct pattern_set *set, const char *path, bool beneath, const struct search *search)
{
	SCOPED(buffer) key = { 0 };

	if (!set->by_key.count)
		return false;
	for (const char *part = path_strip(path, 0);; part = path_strip(part, 1)) {
		if (visit_bucket(search, &set->by_key, buffer_text(&key), key.size) ||
		    (beneath && visit_bucket(search, &set->by_start, buffer_text(&key), key.size)))
			return true;
		if (!part)
			return beneath && visit_bucket(search, &set->by_dir, buffer_text(&key), key.size);
		size_t name = add_part(&key, part);

		if (set->has_names && visit_bucket(search, &set->by_key, key.data + name, key.size - name))
			return true;
	}
}

bool pattern_set_search(const struct pattern_set *set, const char *path, pattern_visitor *visit, void *context)
{
	return search_path(set, path, false, &(struct search){ visit, context });
}

bool pattern_set_search_beneath(const struct pattern_set *set, const char *dir, pattern_visitor *visit, void *context)
{
	return search_path(set, dir, true, &(struct search){ visit, context });
}

bool pattern_set_matches_any_depth(const struct pattern_set *set)
{
	return set->matches_any_depth;
}
