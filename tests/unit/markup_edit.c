/* Splicing YAML, and writing it. tests/e2e/k8s-attach.bats has other parsers judge the results. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../lib/seeded.h"
#include "databake/markup/markup_edit.h"
#include "databake/oci/manifest.h"

static bool parse(struct markup_file *file, const char *text, struct error *err)
{
	SCOPED(buffer) content = { 0 };

	buffer_add_string(&content, text);
	return markup_file_parse(file, "f", &content, err);
}

/* Makes `text` mean what the YAML `meaning` does. */
static bool edit(const char *text, const char *meaning, struct buffer *out, struct error *err)
{
	SCOPED(markup_file) file = { 0 };
	SCOPED(markup_file) wanted = { 0 };

	assert_true(parse(&wanted, meaning, err));
	return parse(&file, text, err) && markup_file_edit(&file, wanted.documents, out, NULL, err);
}

static void assert_edit(const char *text, const char *meaning, const char *result)
{
	SCOPED(buffer) out = { 0 };
	struct error err;

	if (!edit(text, meaning, &out, &err))
		fail_msg("%s: %s", text, err.message);
	assert_string_equal(buffer_text(&out), result);
}

static void assert_refused(const char *text, const char *meaning, const char *cause)
{
	SCOPED(buffer) out = { 0 };
	struct error err;

	assert_false(edit(text, meaning, &out, &err));
	if (!strstr(err.message, cause))
		fail_msg("%s: %s", text, err.message);
	assert_int_equal(out.size, 0);
}

static void additions_follow_the_style_around_them(void **state)
{
	(void)state;
	assert_edit("a:\n    b: 1 # é\n# end\n", "{a: {b: 1, c: {d: x}}}",
		    "a:\n    b: 1 # é\n    c:\n        d: x\n# end\n");
	assert_edit("a:\n- 1\r\n", "{a: [1], b: [x]}", "a:\n- 1\nb:\n- x\r\n");
	assert_edit("a: 1\r\nb: 2", "{a: 1, b: 2, c: [x]}", "a: 1\r\nb: 2\r\nc:\r\n  - x");
	assert_edit("a: [] # none\n", "{a: [x]}", "a: # none\n  - x\n");
	assert_edit("a: [\n  # none\n]\nb: 1\n", "{a: [x], b: 1}", "a:\n  # none\n  - x\nb: 1\n");
	assert_edit("{a: [ # none\n ]}", "{a: [x]}", "{a: [ # none\n x]}");
	assert_edit("a:\r\n  []\r\nb: 1", "{a: [x], b: 1}", "a:\r\n  - x\r\nb: 1");
	assert_edit("a:\nb: 1\n", "{a: [x], b: 1}", "a:\n  - x\nb: 1\n");
	assert_edit("a:\n  - y1\n", "{a: [x, y1]}", "a:\n  - x\n  - y1\n");
	assert_edit("a: [1 ,2,]", "{a: [1, 2, {b: 'c:d'}]}", "a: [1 ,2, {b: \"c:d\"},]");
	assert_edit("a: [\n  1 # one\n]", "{a: [1, 2]}", "a: [\n  1, # one\n  2\n]");
	assert_edit("{\n\t\"a\": 1\n}", "{a: 1, b: [x]}", "{\n\t\"a\": 1,\n\t\"b\": [\n\t\t\"x\"\n\t]\n}");
}

static void a_block_text_keeps_its_line_breaks(void **state)
{
	(void)state;
	assert_edit("a: |\n  x\n\n# end\n", "{a: \"x\\n\", b: 1}", "a: |\n  x\nb: 1\n\n# end\n");
	assert_edit("a: |+\n  x\n\n", "{a: \"x\\n\\n\", b: 1}", "a: |+\n  x\n\nb: 1\n");
	assert_edit("a: |\n  x", "{a: x, b: 1}", "b: 1\na: |\n  x");
}

static void a_changed_value_keeps_its_quotes_and_anchor(void **state)
{
	(void)state;
	assert_edit("a: 'x'\nb: \"x\"\nc: &k x\nd: *k\n", "{a: z, b: z, c: z, d: z}",
		    "a: 'z'\nb: \"z\"\nc: &k z\nd: *k\n");
	assert_edit("a: >- # why\n  x\nb: 1\n", "{a: z, b: 1}", "a: z # why\nb: 1\n");
	assert_edit("a: 'x'", "{a: \"it's\"}", "a: \"it's\"");
}

static void escapes_in_json_mean_what_they_do_there(void **state)
{
	(void)state;
	assert_edit("{\"a\": \"\\ud83d\\ude00\\/\"}", "{a: \"😀/\", b: x}",
		    "{\"a\": \"\\ud83d\\ude00\\/\", \"b\": \"x\"}");
}

static void a_removal_takes_only_its_own_lines(void **state)
{
	(void)state;
	assert_edit("a:\n# first\n- 1 # one\n# second\n- 2\n", "{a: [2]}", "a:\n# first\n# second\n- 2\n");
	assert_edit("- a: 1\n  b: 2\n", "[{b: 2}]", "- b: 2\n");
	assert_edit("[\n  1, # one\n  2\n]", "[1]", "[\n  1 # one\n]");
	assert_edit("[1, 2, 3]", "[2]", "[2]");
}

static void an_alias_is_written_out_only_where_it_must_differ(void **state)
{
	(void)state;
	assert_edit("a: &k [1]\nb: *k\n", "{a: [1, 2], b: [1, 2]}", "a: &k [1, 2]\nb: *k\n");
	assert_edit("a: &k [0644, on, '1']\nb: *k\n", "{a: [0644, on, '1', 2], b: [0644, on, '1']}",
		    "a: &k [0644, on, '1', 2]\nb:\n  - 0644\n  - on\n  - \"1\"\n");
	assert_edit("a: &k {p: 1}\nb: {<<: *k}\n", "{a: {p: 1, q: 2}, b: {p: 1, q: 2}}",
		    "a: &k {p: 1, q: 2}\nb: {<<: *k}\n");
	assert_edit("a: &k {p: 1}\nb: {<<: *k}\n", "{a: {p: 1, q: 2}, b: {p: 3}}",
		    "a: &k {p: 1, q: 2}\nb: {<<: *k, p: 3, q: null}\n");
}

static void what_cannot_be_kept_is_refused(void **state)
{
	(void)state;
	assert_refused("a: &k [!x 1]\nb: *k\n", "{a: ['1', 2], b: ['1']}", "no way");
	assert_refused("a: &k 1\nb: *k\n", "{b: 1}", "no way");
	assert_refused("a: &k {p: 1}\nb: {q: [1], <<: *k}\n", "{a: {p: 1, q: [2]}, b: {q: [1], p: 1}}",
		       "`q` stands before");
	assert_refused("a: &k 1\n---\nb: *k\n", "{}", "f:3:");
}

static void aliases_cannot_blow_up(void **state)
{
	SCOPED(buffer) text = { 0 };

	(void)state;
	buffer_add_string(&text, "k0: &k0 [x, x]\n");
	for (int i = 1; i < 40; i++)
		buffer_format(&text, "k%d: &k%d [*k%d, *k%d]\n", i, i, i - 1, i - 1);
	assert_refused(text.data, "{}", "aliases written out");
}

static json_t *random_value(uint64_t *seed, unsigned depth)
{
	static const char *const texts[] = { "on",  "1e3",          "a: b",  "$(X)", "",    " x",    "x #y",
					     "é\n", "\x7f",         "[",     "*a",   "~",   "--a=b", "a:",
					     "<<",  "\xe2\x80\xa8", "plain", "\\\"", "0x1F" };
	uint64_t kind = seeded_below(seed, depth ? 4 : 2);
	json_t *value = kind == 2 ? json_array() : kind == 3 ? json_object() : NULL;

	for (uint64_t i = value ? seeded_below(seed, 4) : 0; i--;) {
		if (kind == 2)
			json_array_append_new(value, random_value(seed, depth - 1));
		else
			json_object_set_new(value, texts[seeded_below(seed, COUNT_OF(texts))],
					    random_value(seed, depth - 1));
	}
	if (value)
		return value;
	return kind ? json_string(texts[seeded_below(seed, COUNT_OF(texts))])
		    : json_integer((json_int_t)seeded_below(seed, 9));
}

static void any_value_can_become_any_other(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 3000; round++) {
		uint64_t seed = round << 20;
		AUTO_JSON json_t *first =
			json_pack("{s:o, s:o}", "a", random_value(&seed, 3), "b", random_value(&seed, 3));
		AUTO_JSON json_t *wanted =
			json_pack("[{s:o, s:o}]", "a", random_value(&seed, 3), "c", random_value(&seed, 3));
		struct markup_style style =
			MARKUP_STYLE(seeded_below(&seed, 2) ? MARKUP_BLOCK : (enum markup_form)(round % 4));
		SCOPED(markup_file) file = { 0 };
		SCOPED(markup_file) result = { 0 };
		SCOPED(buffer) text = { 0 };
		SCOPED(buffer) out = { 0 };
		struct error err;

		style.flush_dashes = seeded_below(&seed, 2);
		buffer_add_string(&text, "# head\n");
		markup_add(&text, first, &style, "");
		buffer_add_string(&text, "\n# foot\n");
		assert_true(parse(&file, text.data, &err));
		assert_true(json_equal(json_array_get(file.documents, 0), first));
		if (!markup_file_edit(&file, wanted, &out, NULL, &err))
			fail_msg("round %llu: %s%s", (unsigned long long)round, text.data, json_dumps(wanted, 0));
		assert_true(text_after(out.data, "# head\n") && text_ends_with(out.data, "\n# foot\n"));
		assert_true(parse(&result, out.data, &err));
		assert_true(json_equal(result.documents, wanted));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(additions_follow_the_style_around_them),
		cmocka_unit_test(a_block_text_keeps_its_line_breaks),
		cmocka_unit_test(a_changed_value_keeps_its_quotes_and_anchor),
		cmocka_unit_test(escapes_in_json_mean_what_they_do_there),
		cmocka_unit_test(a_removal_takes_only_its_own_lines),
		cmocka_unit_test(an_alias_is_written_out_only_where_it_must_differ),
		cmocka_unit_test(what_cannot_be_kept_is_refused),
		cmocka_unit_test(aliases_cannot_blow_up),
		cmocka_unit_test(any_value_can_become_any_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
