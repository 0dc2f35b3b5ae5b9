#include "patterns.h"

#include <string.h>

#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define INCLUDE "--include "
#define EXCLUDE "--exclude "
/* A list may have thousands of lines that match nothing. */
#define NAMED_PATTERNS 10
#define BIT_COUNT (DIGEST_SIZE * 8)

static size_t count_in(const struct stream *stream)
{
	return filter_count(listing_filter(stream->input->listing));
}

/* As it would be typed. */
static json_t *spell(const struct source_options *options, size_t index)
{
	size_t includes = options->include.count;
	AUTO_FREE char *flag = index < includes ? string_format(INCLUDE "%s", options->include.items[index])
						: string_format(EXCLUDE "%s", options->exclude.items[index - includes]);

	return json_of_name(flag);
}

/* Adds the patterns that did not match or, with `matched`, removes those that did. */
static void collect(const struct filter *filter, json_t *unmatched, bool matched)
{
	for (size_t i = 0; i < filter_count(filter); i++) {
		AUTO_JSON json_t *flag = filter->matched[i] == matched ? spell(filter->options, i) : NULL;

		if (flag && matched)
			json_object_del(unmatched, json_string_value(flag));
		else if (flag)
			json_object_set_new(unmatched, json_string_value(flag), json_true());
	}
}

json_t *patterns_unmatched(const struct inputs *inputs, const struct streams *streams)
{
	json_t *unmatched = json_object();

	for (size_t i = 0; i < inputs->count; i++)
		collect(listing_filter(inputs->items[i].listing), unmatched, false);
	for (size_t i = 0; i < inputs->count && json_object_size(unmatched); i++)
		collect(listing_filter(inputs->items[i].listing), unmatched, true);
	for (size_t i = 0; i < streams->count && json_object_size(unmatched); i++)
		collect(&streams->items[i].filter, unmatched, true);
	return unmatched;
}

static bool report_unmatched(struct report *report, json_t *unmatched, struct error *err)
{
	SCOPED(buffer) missed = { 0 };
	size_t count = 0, warnings = 0;

	for (void *at = json_object_iter(unmatched); at; at = json_object_iter_next(unmatched, at)) {
		const char *flag = json_object_iter_key(at), *include = text_after(flag, INCLUDE);

		if (!include || !path_is_literal(include))
			report_say(report, ++warnings > NAMED_PATTERNS ? REPORT_DETAIL : REPORT_WARNING,
				   "%s matches nothing", flag);
		else if (++count <= NAMED_PATTERNS)
			buffer_format(&missed, "%s%s", count > 1 ? ", " : "", flag);
	}
	if (warnings > NAMED_PATTERNS)
		report_warning(report, "%s more of the patterns match nothing; --verbose lists them",
			       text_of_count(warnings - NAMED_PATTERNS).text);
	if (count > NAMED_PATTERNS)
		buffer_format(&missed, " and %s more", text_of_count(count - NAMED_PATTERNS).text);
	if (!count)
		return true;
	error_set(err, "%s match%s nothing", missed.data, count == 1 ? "es" : "");
	return error_hint(err, "correct or remove %s; --dry-run --verbose without --include lists the names",
			  count == 1 ? "it" : "them");
}

bool patterns_check(const struct inputs *inputs, const struct streams *streams, struct report *report,
		    struct error *err)
{
	AUTO_JSON json_t *unmatched = patterns_unmatched(inputs, streams);

	return report_unmatched(report, unmatched, err);
}

bool patterns_check_notes(json_t *const *notes, size_t count, struct report *report, struct error *err)
{
	json_t *first = json_object_get(notes[0], "unmatched");
	AUTO_JSON json_t *everywhere = json_object();

	for (void *at = json_object_iter(first); at; at = json_object_iter_next(first, at)) {
		const char *flag = json_object_iter_key(at);
		size_t i = 1;

		while (i < count && json_object_get(json_object_get(notes[i], "unmatched"), flag))
			i++;
		if (i == count)
			json_object_set_new(everywhere, flag, json_true());
	}
	return report_unmatched(report, everywhere, err);
}

static bool same_patterns(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; a != b && i < MIN(a->count, b->count); i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return a->count == b->count;
}

/* How far the bits of a stream lie after those of the one before. Neighbours with equal patterns share theirs. */
static size_t step_to(const struct stream *streams, size_t index)
{
	const struct stream *before = &streams[index ? index - 1 : 0];
	const struct source_options *a = before->input->options, *b = streams[index].input->options;

	return same_patterns(&a->include, &b->include) && same_patterns(&a->exclude, &b->exclude) ? 0
												  : count_in(before);
}

bool patterns_fit(const struct stream *streams, size_t count)
{
	size_t bits = count_in(&streams[count - 1]);

	for (size_t i = 0; i < count; i++)
		bits += step_to(streams, i);
	return bits <= BIT_COUNT;
}

struct digest patterns_save(const struct stream *streams, size_t count)
{
	struct digest bits = { 0 };

	for (size_t i = 0, first = 0; i < count; i++) {
		first += step_to(streams, i);
		for (size_t bit = first; bit < MIN(first + count_in(&streams[i]), BIT_COUNT); bit++)
			bits.bytes[bit / 8] |= streams[i].filter.matched[bit - first] << bit % 8;
	}
	return bits;
}

void patterns_restore(const struct stream *streams, size_t count, const struct digest *bits)
{
	for (size_t i = 0, first = 0; i < count; i++) {
		first += step_to(streams, i);
		for (size_t bit = first; bit < MIN(first + count_in(&streams[i]), BIT_COUNT); bit++)
			streams[i].filter.matched[bit - first] = bits->bytes[bit / 8] >> bit % 8 & 1;
	}
}
