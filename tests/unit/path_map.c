#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "databake/tree/path_map.h"

static struct path_map *load(const char *text, struct error *err)
{
	FILE *file = tmpfile();

	assert_non_null(file);
	fputs(text, file);
	rewind(file);
	AUTO_FREE char *path = string_format("/dev/fd/%d", fileno(file));
	struct path_map *map = path_map_load(path, err);
	fclose(file);
	return map;
}

static void a_map_reads_alike_however_it_was_saved(void **state)
{
	static const char *const spellings[] = {
		"a 1.jpg\tcat/a 1.jpg\nb.jpg\tdog/b.jpg\n",
		"a 1.jpg,cat/\nb.jpg,dog/",
		"\xef\xbb\xbfOld Path;New Path\r\n\"a 1.jpg\";\"cat/\"\r\n;\r\nb.jpg;dog/b.jpg;;\r\n",
		"Validation set, sorted\n\nnew,old\ncat/,a 1.jpg\n# by hand\ndog/ , ./b.jpg\n",
		"The classes of the validation set\n\"a 1.jpg\"   cat/\r  b.jpg \t dog/\r",
		"id,from,to\n1,a 1.jpg,cat\\\n2,b.jpg,dog\\b.jpg\n",
		"a 1.jpg\u00a0,\u00a0cat/\u00a0\n\ufeffb.jpg,dog/\n",
		"sep=;\nvorher;nachher\na 1.jpg;cat/\nb.jpg;dog/\nb.jpg;dog/b.jpg\n",
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(spellings); i++) {
		AUTO(path_map) *map = load(spellings[i], &err);

		if (!map)
			fail_msg("%s: %s", spellings[i], err.message);
		assert_string_equal(path_map_find(map, "a 1.jpg"), "cat/a 1.jpg");
		assert_false(path_map_check_used(map, &err));
		assert_non_null(strstr(err.message, "1 row matched no file: b.jpg (line "));
		assert_string_equal(path_map_find(map, "b.jpg"), "dog/b.jpg");
		assert_null(path_map_find(map, "c.jpg"));
		assert_true(path_map_check_used(map, &err));
	}
}

static void a_bad_map_names_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "a.jpg,x/\n\nb.jpg\n", "line 3: expected an old and a new path" },
		{ "a.jpg,x/\r\nb.jpg,y/,z/\r\n", "line 2: expected an old and a new path" },
		{ "a.jpg,x/\n\"b.jpg,y/\n", "line 2: a quote is never closed" },
		{ "a.jpg,../x\n", "line 1: " },
		{ "a.jpg,x/\nb.jpg,y/\na.jpg,z/\n", "lines 1 and 3 move a.jpg to different places" },
		{ "a.jpg cat\nb.jpg cat\n", "lines 1 and 2 give two files the one path cat" },
		{ "cat/,a.jpg\n", "line 1: the old path cat/ is a directory" },
		{ "a.jpg,caf\xE9/\n", "line 1: the new path is not UTF-8" },
		{ "old,new\n", "lists no paths" },
		{ "", "lists no paths" },
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_null(load(cases[i][0], &err));
		assert_int_equal(err.kind, ERROR_USAGE);
		if (!strstr(err.message, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], err.message);
	}
}

static void a_first_row_without_a_new_path_is_no_title(void **state)
{
	struct error err;
	AUTO(path_map) *map = load("a.jpg\nb.jpg,dog/\n", &err);

	(void)state;
	assert_non_null(map);
	assert_null(path_map_find(map, "a.jpg"));
	assert_non_null(path_map_find(map, "b.jpg"));
	assert_false(path_map_check_used(map, &err));
	assert_non_null(strstr(err.message, "line 1: expected one new path for a.jpg"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_reads_alike_however_it_was_saved),
		cmocka_unit_test(a_bad_map_names_its_line),
		cmocka_unit_test(a_first_row_without_a_new_path_is_no_title),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
