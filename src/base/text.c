/* Words and lines. */
#include "databake/base/text.h"

#include <string.h>

#define BLANKS " \t\r\n"

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

char *text_trim(char *text)
{
	size_t length;

	text += strspn(text, BLANKS);
	for (length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
		text[length - 1] = '\0';
	return text;
}

char *text_next_line(char **cursor)
{
	char *line = *cursor, *end;

	if (!line || !*line)
		return NULL;
	end = line + strcspn(line, "\r\n");
	*cursor = end + (end[0] == '\r' && end[1] == '\n') + (*end != '\0');
	*end = '\0';
	return line;
}

#define WORD_LIMIT 48

static char fold(char c)
{
	if (c == '_')
		return '-';
	return c >= 'A' && c <= 'Z' ? (char)(c | 0x20) : c;
}

/* Edits that turn a into b, where swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, WORD_LIMIT), columns = strnlen(b, WORD_LIMIT);
	size_t cost[WORD_LIMIT + 1][WORD_LIMIT + 1] = { { 0 } };

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			size_t best = i + j;

			if (i && j) {
				best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
				best = MIN(best, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

const char *text_nearest(const char *typed, const char *const *words)
{
	size_t length = strlen(typed), best = length / 6 + 2;
	const char *nearest = NULL;

	for (; *words; words++) {
		size_t distance = length >= 3 && text_after(*words, typed) ? 1 : edit_distance(typed, *words);

		if (distance < best && distance < length) {
			best = distance;
			nearest = *words;
		}
	}
	return nearest;
}
