/* Sizes, names, patterns and messages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"

static void sizes_are_read_as_people_write_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} good[] = { { "500M", 500000000 }, { "2GiB", 2 * GiB }, { "1.5 gb", 1500000000 },
		     { "64Mi", 64 * MiB },  { "7", 7 },          { "7B", 7 } };
	static const char *const bad[] = { "", "M", "-1", "1.5", "1,5G", "1X", "1MM", "99999999999T", "1.G", " 1" };
	uint64_t bytes;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_true(text_to_size(good[i].text, &bytes));
		assert_int_equal(bytes, good[i].bytes);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(text_to_size(bad[i], &bytes));
	assert_string_equal(text_of_size(999).text, "999 B");
	assert_string_equal(text_of_size(999960).text, "1.0 MB");
	assert_string_equal(text_of_size(UINT64_MAX).text, "18.4 EB");
	assert_string_equal(text_of_count(1234567).text, "1,234,567");
}

static void printable_text_keeps_letters_and_disarms_the_rest(void **state)
{
	SCOPED(buffer) out = { 0 };

	(void)state;
	text_add_printable(&out, "caf\xc3\xa9 \033[2J\n\xff\xc2\x9b\xed\xa0\x80");
	assert_string_equal(out.data, "caf\xc3\xa9 \\x1b[2J\\n\\xff\\xc2\\x9b\\xed\\xa0\\x80");
}

static void a_long_message_keeps_its_cause(void **state)
{
	struct error err;

	(void)state;
	error_set(&err, "no such file");
	error_wrap(&err, "read %05000d", 0);
	assert_non_null(text_after(err.message, "read 000"));
	assert_true(text_ends_with(err.message, "000: no such file"));
}

static void patterns_match_as_gitignore_does(void **state)
{
	static const struct {
		const char *pattern, *path;
		bool matches;
	} cases[] = {
		{ "*.jpg", "a/b/c.jpg", true }, { "*.jpg", "a.jpg/b", true },  { "a/*.jpg", "a/b/c.jpg", false },
		{ "/b", "a/b", false },         { "./a", "a/b", true },        { "./b", "a/b", false },
		{ "b/", "a/b", false },         { "a/", "a/b", true },         { "**/c", "c", true },
		{ "a/**/c", "a/c", true },      { "a/**/c", "a/x/y/c", true }, { "a/**", "a", false },
		{ "a/**", "a/x/y", true },      { "[a-c]?", "x/b1", true },    { "a", "ab", false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (path_matches(cases[i].pattern, cases[i].path, false) != cases[i].matches)
			fail_msg("%s against %s", cases[i].pattern, cases[i].path);
	assert_true(path_may_match_beneath("a/**/c", "a/x/y"));
	assert_true(path_may_match_beneath("*.jpg", "a"));
	assert_true(path_may_match_beneath("a/b", "a/b/c"));
	assert_false(path_may_match_beneath("a/*.jpg", "b"));
}

static void paths_are_cleaned_or_refused(void **state)
{
	char messy[] = "//./a//b/./", escaping[] = "a/../b";
	struct error err;

	(void)state;
	assert_true(path_clean(messy, &err));
	assert_string_equal(messy, "a/b");
	assert_false(path_clean(escaping, &err));
	assert_true(path_compare("a/b", "a.txt") < 0);
	assert_true(path_compare("a", "a/b") < 0);
	assert_true(path_compare("z", "\xff") < 0);
}

static void times_are_read_in_falling_units(void **state)
{
	static const struct {
		const char *text;
		uint64_t seconds;
	} good[] = { { "0", 0 }, { "90", 90 }, { "90s", 90 }, { "1h30m", 5400 }, { "2d", 172800 }, { "1h0m0s", 3600 } };
	static const char *const bad[] = {
		"", "m", "-1", "1.5h", "1h30", "1m1h", "1s1s", "5ms", "1 h", "99999999999d"
	};
	uint64_t seconds;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_true(text_to_seconds(good[i].text, &seconds));
		assert_int_equal(seconds, good[i].seconds);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(text_to_seconds(bad[i], &seconds));
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void a_text_file_is_utf8_unless_its_mark_says_utf16_and_is_saved_as_it_was(void **state)
{
	static const struct {
		const char *bytes;
		size_t size;
		const char *text;
	} files[] = {
		{ BYTES(""), "" },
		{ BYTES("\xFF\xFE"), "" },
		{ BYTES("é😀"), "é😀" },
		{ BYTES("caf\xE9"), "caf\xE9" },
		{ BYTES(BYTE_ORDER_MARK "é😀"), "é😀" },
		{ BYTES("\xFF\xFEz\0\x70\x65\x3D\xD8\0\xDE"), "z数😀" },
		{ BYTES("\xFE\xFF\0z\x65\x70\xD8\x3D\xDE\0"), "z数😀" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		SCOPED(buffer) text = { 0 }, saved = { 0 };
		struct text_encoding encoding;
		struct error err;

		buffer_add(&text, files[i].bytes, files[i].size);
		assert_true(text_decode(&text, &encoding, &err));
		assert_string_equal(text.data, files[i].text);
		assert_true(text_encode(&saved, text.data, &encoding, &err));
		assert_int_equal(saved.size, files[i].size);
		assert_memory_equal(saved.data, files[i].bytes, saved.size);
	}
}

static void a_file_that_is_not_plain_text_is_refused_with_the_cause(void **state)
{
	static const struct {
		const char *bytes;
		size_t size;
		const char *cause;
	} files[] = {
		{ BYTES("x\0y\0"), "NUL bytes" },
		{ BYTES("\0x\0y"), "NUL bytes" },
		{ BYTES("\xFF\xFE\0\0x\0\0\0"), "NUL bytes" },
		{ BYTES("\xFF\xFEx\0y"), "not valid UTF-16LE" },
		{ BYTES("\xFE\xFF\xD8\x3D\0x"), "not valid UTF-16BE" },
		{ BYTES("secret.txt\x1A"), "Ctrl-Z" },
		{ BYTES(BYTE_ORDER_MARK BYTE_ORDER_MARK "secret.txt"), "more than one byte order mark" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		SCOPED(buffer) text = { 0 };
		struct error err;

		buffer_add(&text, files[i].bytes, files[i].size);
		assert_false(text_decode_file(&text, &err));
		assert_non_null(strstr(err.message, files[i].cause));
		assert_string_not_equal(err.hint, "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_read_as_people_write_them),
		cmocka_unit_test(times_are_read_in_falling_units),
		cmocka_unit_test(printable_text_keeps_letters_and_disarms_the_rest),
		cmocka_unit_test(a_text_file_is_utf8_unless_its_mark_says_utf16_and_is_saved_as_it_was),
		cmocka_unit_test(a_file_that_is_not_plain_text_is_refused_with_the_cause),
		cmocka_unit_test(a_long_message_keeps_its_cause),
		cmocka_unit_test(patterns_match_as_gitignore_does),
		cmocka_unit_test(paths_are_cleaned_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
