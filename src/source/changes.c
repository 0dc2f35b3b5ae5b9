/* Whether files are still as they were listed. */
#include "databake/base/pool.h"
#include "databake/source/source.h"

bool source_check_unchanged(const struct entries *entries, struct error *err)
{
	for (size_t start = 0, end = 0; start < entries->count; start = end) {
		struct source *source = entries->items[start]->source;

		while (end < entries->count && entries->items[end]->source == source)
			end++;
		if (source && source->check_unchanged &&
		    !source->check_unchanged(source, entries->items + start, end - start, err))
			return false;
	}
	return true;
}

struct checks {
	struct entry *const *entries;
	entry_check *check;
};

static bool check_one(void *context, size_t index, struct error *err)
{
	const struct checks *checks = context;

	if (checks->check(checks->entries[index], err))
		return true;

	AUTO_FREE char *name = source_describe(checks->entries[index]);

	return err->kind != ERROR_CANCELLED && error_wrap(err, "read %s", name);
}

bool source_check_each(struct entry *const *entries, size_t count, unsigned threads, entry_check *check,
		       struct error *err)
{
	return pool_each(threads, count, check_one, &(struct checks){ entries, check }, err);
}

bool source_versions_hold(const struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		const struct entry *entry = entries->items[i];

		if (entry->source && entry->source->is_version_void && entry->source->is_version_void(entry))
			return false;
	}
	return true;
}

bool source_changed(struct error *err)
{
	error_set(err, "it changed during the build");
	return error_hint(err, "let whatever writes it finish, or leave it out with --exclude");
}
