#include "databake/source/filter.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"

/*
 * A list is often made by `find`, so a name such as a[1].jpg must stand for itself. It is a glob as well only if it has
 * a wildcard or a range.
 */
static void add_as_written(struct pattern_set *set, const char *pattern, size_t id)
{
	SCOPED(buffer) escaped = { 0 };

	for (const char *at = pattern; *at; at++) {
		if (*at == '[' || (*at == '\\' && at[1]))
			buffer_add_char(&escaped, '\\');
		at += *at == '\\' && at[1];
		buffer_add_char(&escaped, *at);
	}
	pattern_set_add(set, escaped.data, id);
}

static struct pattern_set *index_patterns(const struct strings *patterns, size_t listed, size_t first_id)
{
	struct pattern_set *set = pattern_set_open();

	for (size_t i = 0; i < patterns->count; i++) {
		const char *pattern = patterns->items[i];
		const char *bracket = i >= patterns->count - listed ? strchr(pattern, '[') : NULL;

		if (!bracket || strpbrk(pattern, "*?") || strchr("-!^", bracket[strcspn(bracket, "-!^]")]))
			pattern_set_add(set, pattern, first_id + i);
		if (bracket)
			add_as_written(set, pattern, first_id + i);
	}
	return set;
}

struct filter filter_of(const struct source_options *options)
{
	return filter_share(&(struct filter){
		options, index_patterns(&options->include, options->listed_includes, 0),
		index_patterns(&options->exclude, options->listed_excludes, options->include.count) });
}

struct filter filter_share(const struct filter *filter)
{
	return (struct filter){ filter->options, filter->includes, filter->excludes,
				memory_zeroed(filter_count(filter), sizeof(*filter->matched)) };
}

void filter_release(struct filter *filter)
{
	pattern_set_close(filter->includes);
	pattern_set_close(filter->excludes);
	free(filter->matched);
}

size_t filter_count(const struct filter *filter)
{
	return filter->options->include.count + filter->options->exclude.count;
}

struct query {
	atomic_bool *matched;
	const char *name;
	bool is_dir, found;
};

static bool mark_match(void *context, const char *pattern, size_t id)
{
	struct query *query = context;

	if ((query->found && query->matched[id]) || !path_matches(pattern, query->name, query->is_dir))
		return false;
	query->found = true;
	if (!query->matched[id])
		query->matched[id] = true;
	return false;
}

/* People write a pattern for the name that they see, which may be the one before stripping or the one after. */
static bool any_matches(const struct filter *filter, const struct pattern_set *set, const char *name, bool is_dir)
{
	struct query query = { filter->matched, name, is_dir };

	pattern_set_search(set, name, mark_match, &query);
	query.name = path_strip(name, filter->options->strip_components);
	if (query.name && query.name != name)
		pattern_set_search(set, query.name, mark_match, &query);
	return query.found;
}

bool filter_excludes(const struct filter *filter, const char *name, bool is_dir)
{
	return any_matches(filter, filter->excludes, name, is_dir);
}

bool filter_includes(const struct filter *filter, const char *name, bool is_dir)
{
	return !filter->options->include.count || any_matches(filter, filter->includes, name, is_dir) ||
	       filter->included;
}

static bool search_beneath(const struct filter *filter, const struct pattern_set *set, const char *dir,
			   pattern_visitor *visit)
{
	const char *stripped = path_strip(dir, filter->options->strip_components);

	return !stripped || pattern_set_search_beneath(set, dir, visit, &(struct query){ filter->matched, dir }) ||
	       (stripped != dir &&
		pattern_set_search_beneath(set, stripped, visit, &(struct query){ filter->matched, stripped }));
}

static bool leads_into(void *context, const char *pattern, size_t id)
{
	(void)id;
	return path_may_match_beneath(pattern, ((const struct query *)context)->name);
}

bool filter_may_include(const struct filter *filter, const char *dir)
{
	return filter_includes(filter, dir, true) || pattern_set_matches_any_depth(filter->includes) ||
	       search_beneath(filter, filter->includes, dir, leads_into);
}

/*
 * A pattern that matches at any depth leads into every directory. It is not marked, or a typo in it would never be
 * reported.
 */
static bool mark_leading(void *context, const char *pattern, size_t id)
{
	const struct query *query = context;

	if (!query->matched[id] && path_strip(pattern, 1) && !text_after(pattern, "**/") &&
	    leads_into(context, pattern, id))
		query->matched[id] = true;
	return false;
}

void filter_skip_dir(const struct filter *filter, const char *dir)
{
	search_beneath(filter, filter->includes, dir, mark_leading);
	search_beneath(filter, filter->excludes, dir, mark_leading);
}
