#include "databake/source/filter.h"

#include "databake/base/text.h"
#include "databake/tree/path.h"

struct filter filter_of(const struct source_options *options)
{
	struct filter filter = { options };

	filter.matched = memory_zeroed(filter_count(&filter), sizeof(*filter.matched));
	return filter;
}

void filter_release(struct filter *filter)
{
	free(filter->matched);
}

size_t filter_count(const struct filter *filter)
{
	return filter->options->include.count + filter->options->exclude.count;
}

/* People write a pattern for the name that they see, which may be the one before stripping or the one after. */
static bool any_matches(const struct filter *filter, const struct strings *patterns, atomic_bool *matched,
			const char *name, bool is_dir)
{
	const char *stripped = path_strip(name, filter->options->strip_components);
	bool found = false;

	for (size_t i = 0; i < patterns->count; i++) {
		if (found && matched[i])
			continue;
		if (!path_matches(patterns->items[i], name, is_dir) &&
		    !(stripped && stripped != name && path_matches(patterns->items[i], stripped, is_dir)))
			continue;
		found = true;
		if (!matched[i])
			matched[i] = true;
	}
	return found;
}

bool filter_excludes(const struct filter *filter, const char *name, bool is_dir)
{
	const struct source_options *options = filter->options;

	return any_matches(filter, &options->exclude, filter->matched + options->include.count, name, is_dir);
}

bool filter_includes(const struct filter *filter, const char *name, bool is_dir)
{
	const struct strings *patterns = &filter->options->include;

	return !patterns->count || any_matches(filter, patterns, filter->matched, name, is_dir) || filter->included;
}

static bool may_match_beneath(const struct filter *filter, const char *pattern, const char *dir)
{
	const char *stripped = path_strip(dir, filter->options->strip_components);

	return !stripped || path_may_match_beneath(pattern, dir) ||
	       (stripped != dir && path_may_match_beneath(pattern, stripped));
}

bool filter_may_include(const struct filter *filter, const char *dir)
{
	const struct strings *patterns = &filter->options->include;

	if (filter_includes(filter, dir, true))
		return true;
	for (size_t i = 0; i < patterns->count; i++)
		if (may_match_beneath(filter, patterns->items[i], dir))
			return true;
	return false;
}

/*
 * A pattern that matches at any depth leads into every directory. It is not marked, or a typo in it would never be
 * reported.
 */
static void note_leading(const struct filter *filter, const struct strings *patterns, atomic_bool *matched,
			 const char *dir)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const char *pattern = patterns->items[i];

		if (!matched[i] && path_strip(pattern, 1) && !text_after(pattern, "**/") &&
		    path_strip(dir, filter->options->strip_components) && may_match_beneath(filter, pattern, dir))
			matched[i] = true;
	}
}

void filter_skip_dir(const struct filter *filter, const char *dir)
{
	const struct source_options *options = filter->options;

	note_leading(filter, &options->include, filter->matched, dir);
	note_leading(filter, &options->exclude, filter->matched + options->include.count, dir);
}
