/* Whether files are still as they were listed. */
#include "databake/source.h"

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
