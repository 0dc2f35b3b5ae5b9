#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/recipe/parse.h"

#define SOURCE "sources:\n  - from: a\n"

static bool parse(const char *text, struct build_options *options, struct error *err)
{
	SCOPED(buffer) copy = { 0 };
	SCOPED(strings) written = { 0 };
	AUTO_FREE char *large = string_format("LARGE=%*s", 600000, "x");
	const char *const variables[] = { "HOME=/home/me",
					  "SECRET=hunter2",
					  "BINARY=hunter2\xff",
					  "TRICKY=x\npush: true # ${SECRET}",
					  "EMPTY=",
					  large,
					  NULL };
	AUTO(environment) *environment = environment_open(variables);

	buffer_add_string(&copy, text);
	return recipe_parse("dir/r.yaml", &copy, environment, options, &written, err);
}

static struct build_options load(const char *text)
{
	struct build_options options = { 0 };
	struct error err = { 0 };

	if (!parse(text, &options, &err))
		fail_msg("%s\n%s", text, err.message);
	return options;
}

/* No refusal may show the word that these tests use for a secret. */
static void assert_refused(const char *text, int line, const char *part)
{
	SCOPED(build_options) options = { 0 };
	struct error err = { 0 };

	if (parse(text, &options, &err))
		fail_msg("accepted: %.200s", text);

	AUTO_FREE char *said = string_format("%s / %s", err.message, err.hint);
	AUTO_FREE char *place = string_format("dir/r.yaml:%d: ", line);

	if (strstr(said, place) != said || !strstr(said, part) || strstr(said, "hunter2"))
		fail_msg("%.200s\nexpected line %d and \"%s\" in: %s", text, line, part, said);
	assert_int_equal(err.kind, ERROR_USAGE);
}

static void assert_list(const struct strings *list, const char *expected)
{
	SCOPED(buffer) joined = { 0 };

	for (size_t i = 0; i < list->count; i++)
		buffer_format(&joined, "%s%s", i ? "|" : "", list->items[i]);
	assert_string_equal(buffer_text(&joined), expected);
}

static void keys_fill_the_build_and_each_source(void **state)
{
	SCOPED(build_options)
	options = load("image: [r/a:1, r/a:latest]\npush: yes\njobs: 3\nlayer-size: 2GiB\n"
		       "sources:\n  - plain\n  - from: s3://b/p\n    include: '*.jpg'\n    exclude: [x, y]\n"
		       "    on-conflict: last\n    anonymous: false\n");
	const struct source_options *sources = options.sources.items;

	(void)state;
	assert_list(&options.tags, "r/a:1|r/a:latest");
	assert_true(options.push);
	assert_int_equal(options.jobs, 3);
	assert_int_equal(options.layer_size, 2147483648);
	assert_int_equal(options.sources.count, 2);
	assert_string_equal(sources[0].from, "plain");
	assert_list(&sources[0].include, "");
	assert_list(&sources[1].include, "*.jpg");
	assert_list(&sources[1].exclude, "x|y");
	assert_int_equal(sources[1].on_conflict, CONFLICT_LAST);
	assert_false(sources[1].anonymous);
}

static const char *sample_text(const struct option *option)
{
	static const char *const samples[] = { "k=v", "10", "zstd", "data.sqfs",
					       "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef" };
	struct error err;

	for (size_t i = 0; i < COUNT_OF(samples); i++)
		if (!option->check || option->check(samples[i], &err))
			return samples[i];
	return "no sample suits this option";
}

static char *sample_line(const struct option *option)
{
	if (option->type == OPTION_NUMBER || option->type == OPTION_SIZE)
		return string_format("%s: %llu\n", option->name, option->max);
	if (option->type == OPTION_CHOICE)
		return string_format("%s: %s\n", option->name, option->choices[0]);
	return string_format("%s: %s\n", option->name,
			     option->type == OPTION_SWITCH || option->type == OPTION_PRESET ? "true"
											    : sample_text(option));
}

static bool is_set(const void *target, const struct option *option)
{
	const void *field = (const char *)target + option->offset;

	switch (option->type) {
	case OPTION_SWITCH:
		return *(const bool *)field;
	case OPTION_TEXT:
		return *(char *const *)field != NULL;
	case OPTION_LIST:
	case OPTION_PAIRS:
		return ((const struct strings *)field)->count != 0;
	case OPTION_SIZE:
		return *(const uint64_t *)field != 0;
	default:
		return *(const int *)field != 0;
	}
}

static void every_row_of_the_tables_is_a_key_in_its_own_place(void **state)
{
	(void)state;
	for (int top = 0; top < 2; top++) {
		for (const struct option *row = top ? build_option_table : source_option_table; row->name; row++) {
			AUTO_FREE char *line = sample_line(row);
			AUTO_FREE char *placed = string_format(SOURCE "%s%s", top ? "" : "    ", line);
			AUTO_FREE char *misplaced = string_format(SOURCE "%s%s", top ? "    " : "", line);

			if (row->flag_only) {
				assert_refused(placed, 3, row->name);
				continue;
			}
			SCOPED(build_options) options = load(placed);
			assert_true(is_set(top ? (void *)&options : options.sources.items, row));
			assert_refused(misplaced, 3, top ? "belongs at the top" : "belongs in an item of `sources`");
		}
	}
}

static void paths_start_from_the_recipe(void **state)
{
	SCOPED(build_options)
	options = load("output: out\nscratch: /var/tmp\nsources:\n  - {from: ~/data, path-map: map.csv}\n");

	(void)state;
	assert_string_equal(options.output, "dir/out");
	assert_string_equal(options.scratch, "/var/tmp");
	assert_string_equal(options.sources.items->from, "/home/me/data");
	assert_string_equal(options.sources.items->dir, "dir");
	assert_string_equal(options.sources.items->path_map, "map.csv");
}

static void text_stays_as_written(void **state)
{
	SCOPED(build_options)
	options =
		load("label:\n  Version: 1.10\n  country: no\n  mode: 010\n  day: 2024-01-02\n  gone: null\n  blank:\n"
		     "annotation: [a=b=c, d: e]\n"
		     "sources:\n  - from: 2017\n    into: no\n    header:\n      - Accept: a/b\n      - 'X-Y: z'\n");

	(void)state;
	assert_list(&options.labels, "Version=1.10|country=no|mode=010|day=2024-01-02|gone=null|blank=");
	assert_list(&options.annotations, "a=b=c|d=e");
	assert_string_equal(options.sources.items->from, "2017");
	assert_string_equal(options.sources.items->into, "no");
	assert_list(&options.sources.items->headers, "Accept: a/b|X-Y: z");
}

static void an_evident_typing_mistake_is_refused_with_its_fix(void **state)
{
	static const struct {
		const char *text;
		int line;
		const char *part;
	} cases[] = {
		{ SOURCE "    exclude: „tmp“\n", 3, "curly quote" },
		{ SOURCE "    exclude: “tmp\"\n", 3, "curly quote" },
		{ SOURCE "    exclude: tmp\u00a0\n", 3, "no-break or invisible" },
		{ SOURCE "    region: \u200beu\n", 3, "no-break or invisible" },
		{ "label:\n  a: b\n  \u00a0c: d\n" SOURCE, 3, "no-break space" },
		{ "label:\n  a\u3000: b\nx-notes\u00a0: {note\u00a0: c}\n" SOURCE, 2, "no-break space" },
		{ SOURCE "    exclude: tmp, raw\n", 3, "write [a, b]" },
		{ SOURCE "    exclude: [tmp，raw]\n", 3, "a comma" },
		{ SOURCE "    exclude:\n      -tmp\n", 4, "starts with a dash" },
		{ SOURCE "    exclude:\n      – tmp\n", 4, "starts with a dash" },
		{ SOURCE "    exclude:\n      tmp\n      raw\n", 4, "several lines" },
		{ SOURCE "    exclude: |\n      tmp\n      raw\n", 3, "several lines" },
		{ SOURCE "    into: >\n      images\n", 3, "several lines" },
		{ SOURCE "    into: a\n      exclude:tmp\n", 3, "check the indentation" },
		{ SOURCE "    exclude: tmp\\*\n", 3, "write / between" },
		{ SOURCE "    exclude: '*\\raw'\n", 3, "write / between" },
		{ SOURCE "    into: images\\train\n", 3, "write / between" },
		{ SOURCE "    into: \"images\\train\"\n", 3, "holds a tab" },
		{ SOURCE "output: oci:out\n", 3, "leave out \"oci:\"" },
		{ "sources: C:\\data\n", 1, "write / between" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(cases[i].text, cases[i].line, cases[i].part);
}

static void what_looks_like_a_mistake_passes_in_quotes_and_in_free_text(void **state)
{
	SCOPED(build_options)
	options = load("label: a=b,\\c\n  d\nsources:\n- from: >-\n    a\n  into: 'a\\b'\n  columns: a, b\n"
		       "  exclude: ['a, b', '-a', 'a\\*', \"Icon\\r\"]\n  include:\n  - a\\[1\\].txt\n  - --a\n");

	(void)state;
	assert_list(&options.labels, "a=b,\\c d");
	assert_string_equal(options.sources.items->from, "a");
	assert_string_equal(options.sources.items->into, "a\\b");
	assert_list(&options.sources.items->include, "a\\[1\\].txt|--a");
	assert_list(&options.sources.items->exclude, "a, b|-a|a\\*|Icon\r");
}

static void json_may_escape_any_character(void **state)
{
	SCOPED(build_options)
	options = load("{\"label\": {\"a\": \"\\ud83d\\uDE00\\u00e9\\\\ud83d\\\\ude00\"}, \"sources\": \"a\\/b\"}");

	(void)state;
	assert_list(&options.labels, "a=😀é\\ud83d\\ude00");
	assert_string_equal(options.sources.items->from, "a/b");
}

static void other_spellings_mean_the_same(void **state)
{
	static const char *const recipes[] = {
		"Labels: {k: v}\nSOURCES:\n- From: a\n  strip_components: 2\n",
		"label: k=v\nsource:\n  from: a\n  stripComponents: '2'\n  excludes:\n",
		"---\nlabel:\n \n # note\n  k:\tv\nsources: [{from: a, strip-components: 2}]\n---\n# end\n",
		"label: {k: v}\r\nsources:\r\n  - from: a\r\n    strip-components: 2\r\n",
		"{\n\t\"label\": {\"k\": \"v\"},\n\t\"sources\": [{\"from\": \"a\", \"strip-components\": 2}]\n}",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(recipes); i++) {
		SCOPED(build_options) options = load(recipes[i]);
		assert_list(&options.labels, "k=v");
		assert_string_equal(options.sources.items->from, "a");
		assert_int_equal(options.sources.items->strip_components, 2);
	}
}

static void false_turns_a_switch_round(void **state)
{
	SCOPED(build_options)
	options =
		load("sources:\n- {from: a, unpack: false, extract: true}\n- {from: b, no-unpack: false, extract: 2}\n"
		     "- {from: c, extract: no}\n");
	const struct source_options *sources = options.sources.items;

	(void)state;
	assert_int_equal(sources[0].unpack, UNPACK_NO);
	assert_int_equal(sources[0].extract, 1);
	assert_int_equal(sources[1].unpack, UNPACK_YES);
	assert_int_equal(sources[1].extract, 2);
	assert_int_equal(sources[2].unpack, UNPACK_LONE);
	assert_int_equal(sources[2].extract, 0);
}

static void own_keys_win_over_merged_ones_and_earlier_merges_over_later(void **state)
{
	SCOPED(build_options)
	options = load("x-a: &a {strip_components: 1, region: one, exclude: [x]}\nx-b: &b {region: two, into: b}\n"
		       "sources:\n- <<: [*a, *b]\n  from: s\n  strip-components: 3\n  exclude: y\n");
	const struct source_options *source = options.sources.items;

	(void)state;
	assert_int_equal(source->strip_components, 3);
	assert_string_equal(source->region, "one");
	assert_string_equal(source->into, "b");
	assert_list(&source->exclude, "y");
}

static void variables_fill_values_and_are_never_read_as_yaml(void **state)
{
	SCOPED(build_options)
	options =
		load("# ${UNSET}\nlabel:\n  ${KEY}: $${TRICKY} $TRICKY $$\n  a: ${TRICKY}\n  b: ${UNSET:-x:y}${EMPTY}\n"
		     "jobs: ${EMPTY:-7}\nsources: ['http://h/{0..9}.tar']\n");

	(void)state;
	assert_list(&options.labels, "${KEY}=${TRICKY} $TRICKY $$|a=x\npush: true # ${SECRET}|b=x:y");
	assert_false(options.push);
	assert_int_equal(options.jobs, 7);
	assert_string_equal(options.sources.items->from, "http://h/{0..9}.tar");
}

static void a_refusal_gives_the_line_and_the_cause_and_no_secret(void **state)
{
	static const struct {
		const char *text;
		int line;
		const char *part;
	} cases[] = {
		{ "", 1, "no sources" },
		{ "image: a\nsources: []\n", 1, "no sources" },
		{ "- a\n", 1, "is a mapping" },
		{ "\nimgae: a\n", 2, "did you mean `image`?" },
		{ "tags: a\n", 1, "did you mean `image`?" },
		{ "cache: false\n", 1, "did you mean `no-cache`?" },
		{ "dry-run: true\n", 1, "give --dry-run" },
		{ "exlude: a\n", 1, "`exclude`, which belongs in an item" },
		{ "from: a\n", 1, "belongs in an item" },
		{ "zzzzzz: a\n", 1, "the keys here are sources, image, " },
		{ SOURCE "    strip: 1\n", 3, "did you mean `strip-components`?" },
		{ SOURCE "    inculde: a\n", 3, "did you mean `include`?" },
		{ SOURCE "  - into: b\n", 3, "no `from`" },
		{ SOURCE "    from: b\n", 3, "already set on line 2" },
		{ SOURCE "    unpack: true\n    no_unpack: true\n", 4, "same option as `unpack` on line 3" },
		{ SOURCE "    into:\n", 3, "has no value" },
		{ SOURCE "    into: [a]\n", 3, "a list where one value belongs" },
		{ SOURCE "    into: \"a\\0b\"\n", 3, "NUL" },
		{ SOURCE "    into: \"C:\\data\"\n", 3, "single quotes" },
		{ SOURCE "    into: \xff\n", 3, "UTF-8" },
		{ SOURCE "    include: *.jpg\n", 3, "in quotes" },
		{ SOURCE "    include: *train\n", 3, "in quotes" },
		{ SOURCE "    include: !a\n", 3, "in quotes" },
		{ SOURCE "    include: “*.jpg”\n", 3, "curly quotes" },
		{ "sources：\n  - from: a\n", 1, "full-width colon" },
		{ "sources:\n  - from：a\n", 2, "ordinary colon" },
		{ "sources:\n\u3000- from: a\n", 2, "type its spaces again" },
		{ "sources:\n  – from: a\n    into: b\n", 2, "long dash" },
		{ SOURCE "    into\u00a0: b\n", 3, "no-break space" },
		{ "// pets\n{\"sources\": \"a\"}\n", 1, "start it with #" },
		{ SOURCE "\tinto: b\n", 3, "indented with a tab" },
		{ SOURCE "\t# note\n", 3, "indented with a tab" },
		{ SOURCE "\t\n    into: b\n", 3, "delete the tab" },
		{ SOURCE "\xc2\xa0\xc2\xa0into: b\n", 3, "no-break space" },
		{ "image:\xc2\xa0x\n" SOURCE, 1, "no-break space" },
		{ "```yaml\n" SOURCE "```\n", 1, "code fence" },
		{ SOURCE "  - from:b\n", 3, "space after" },
		{ SOURCE "---\n" SOURCE, 3, "second YAML document" },
		{ SOURCE "image: [a, Bad Name]\n", 3, "not a valid repository name" },
		{ SOURCE "image: me:${SECRET}@host/a\n", 3, "login" },
		{ SOURCE "max-shrink: lots\n", 3, "percentage" },
		{ SOURCE "    into: ${SECRET}/../a\n", 3, "\"..\"" },
		{ SOURCE "    sha256: ${SECRET}\n", 3, "64 hex digits" },
		{ SOURCE "jobs: 0\n", 3, "jobs: \"0\"" },
		{ SOURCE "label: {a=b: c}\n", 3, "cannot be empty or hold \"=\"" },
		{ SOURCE "    <<: a\n", 3, "takes a mapping" },
		{ "sources: &a [*a]\n", 1, "no anchor" },
		{ SOURCE "    into: hunter2${UNSET}\n", 3, "UNSET is not set" },
		{ SOURCE "    into: ${hunter2\n", 3, "$${" },
		{ SOURCE "    into: ${A:-${hunter2}}\n", 3, "${NAME:-default}" },
		{ "sources:\n  - ${EMPTY}\n", 2, "has no value" },
		{ SOURCE "jobs: ${SECRET}\n", 3, "${SECRET}" },
		{ SOURCE "push: ${SECRET}\n", 3, "true or false" },
		{ SOURCE "label: ${SECRET}\n", 3, "KEY=VALUE" },
		{ SOURCE "label: a=${BINARY}\n", 3, "not valid" },
		{ SOURCE "    header: Authorization: hunter2\n", 3, "in quotes" },
		{ "sources:\n  - https://me:hunter2@host/a:\n", 2, "unknown key" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(cases[i].text, cases[i].line, cases[i].part);
}

static void growth_is_bounded(void **state)
{
	SCOPED(buffer) aliases = { 0 };
	SCOPED(buffer) nested = { 0 };
	SCOPED(buffer) keys = { 0 };
	SCOPED(buffer) anchors = { 0 };

	(void)state;
	buffer_add_string(&aliases, "x-a: [&a0 {k: v}");
	buffer_add_string(&keys, "label: {");
	buffer_add_char(&anchors, '[');
	for (int i = 0; i < 2000; i++) {
		buffer_format(&aliases, ", &a%d {<<: [*a%d, *a%d]}", i + 1, i, i);
		buffer_add_char(&nested, '[');
		buffer_format(&keys, "k%d: v, ", i);
		buffer_format(&anchors, "&a%d v, ", i);
	}
	assert_refused(SOURCE "label: a=${LARGE}${LARGE}", 3, "over 1 MiB");
	assert_refused(aliases.data, 1, "over 16 MiB");
	assert_refused(nested.data, 1, "more than 16 deep");
	assert_refused(keys.data, 1, "at most 256 keys");
	assert_refused(anchors.data, 1, "at most 1024 anchors");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_fill_the_build_and_each_source),
		cmocka_unit_test(every_row_of_the_tables_is_a_key_in_its_own_place),
		cmocka_unit_test(paths_start_from_the_recipe),
		cmocka_unit_test(text_stays_as_written),
		cmocka_unit_test(an_evident_typing_mistake_is_refused_with_its_fix),
		cmocka_unit_test(what_looks_like_a_mistake_passes_in_quotes_and_in_free_text),
		cmocka_unit_test(json_may_escape_any_character),
		cmocka_unit_test(other_spellings_mean_the_same),
		cmocka_unit_test(false_turns_a_switch_round),
		cmocka_unit_test(own_keys_win_over_merged_ones_and_earlier_merges_over_later),
		cmocka_unit_test(variables_fill_values_and_are_never_read_as_yaml),
		cmocka_unit_test(a_refusal_gives_the_line_and_the_cause_and_no_secret),
		cmocka_unit_test(growth_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
