/*
 * What may come next on a command line. The first line printed is "KIND LEAD": KIND is words, files or folders, and
 * LEAD is the start of the last word that stays as it is, such as "--format=". For words, a line follows for each
 * candidate, with a tab and its description if it has one.
 */
#include <string.h>

#include "databake/base/text.h"
#include "frame.h"

/* What the finished words say. */
struct position {
	const char *family;
	const struct command *command;
	const struct option *awaiting; /* the flag whose value comes next */
	size_t operands;
	bool flags_ended, lost;
};

static void begin(const char *kind, const char *word, const char *rest)
{
	print_line("%s %.*s", kind, (int)(rest - word), word);
}

static void offer(const char *typed, const char *candidate, const char *description)
{
	if (text_after(candidate, typed))
		print_line("%s%s%s", candidate, description ? "\t" : "", description ? description : "");
}

static const struct option *flag_awaiting_value(const struct command *command, const char *word)
{
	const struct option *option;

	if (word[1] == '-') {
		option = arguments_find_flag(command, word + 2, 0).option;
		return option && arguments_needs_value(option) ? option : NULL;
	}
	for (const char *letter = word + 1; *letter; letter++) {
		option = arguments_find_flag(command, NULL, *letter).option;
		if (option && arguments_needs_value(option))
			return letter[1] ? NULL : option;
	}
	return NULL;
}

static void advance(struct position *at, const char *word)
{
	struct error err;

	if (at->awaiting)
		at->awaiting = NULL;
	else if (!at->flags_ended && strcmp(word, "--") == 0)
		at->flags_ended = true;
	else if (!at->flags_ended && word[0] == '-' && word[1])
		at->awaiting = flag_awaiting_value(at->command, word);
	else if (at->command)
		at->operands++;
	else if (!at->family && command_is_family(word))
		at->family = word;
	else if (at->family || strcmp(word, "help") != 0)
		at->lost |= !(at->command = command_find(at->family, word, &err));
}

static void offer_commands(const char *family, const char *word)
{
	SCOPED(strings) families = { 0 };

	begin("words", word, word);
	for (size_t i = 0; commands[i]; i++) {
		const char *name = command_within(commands[i], family);
		AUTO_FREE char *first = name ? string_copy_n(name, strcspn(name, " ")) : NULL;

		if (!first || strings_contain(&families, first))
			continue;
		offer(word, first, strchr(name, ' ') ? "A group of commands" : commands[i]->summary);
		strings_add(&families, first);
	}
}

static void offer_flags(const struct command *command, const char *word)
{
	begin("words", word, word);
	for (size_t i = 0; i < TABLE_LIMIT; i++) {
		for (const struct option *option = arguments_table(command, i); option && option->name; option++) {
			AUTO_FREE char *flag = string_format("--%s", option->name);

			offer(word, flag, option->help);
		}
	}
}

/* By the name that the help gives it, such as DIR or X.sqfs. */
static void offer_named(const char *name, bool is_path, const char *word, const char *rest)
{
	static const char *const leads[] = { "oci:", "image:oci:", "urls:" };
	bool is_file = strcmp(name, "F") == 0 || strstr(name, "FILE") || strstr(name, "RECIPE") ||
		       strstr(name, "SOURCE") || strchr(name, '.');

	for (size_t i = 0; i < COUNT_OF(leads); i++) {
		if (text_after(rest, leads[i])) {
			begin(strstr(leads[i], "oci") ? "folders" : "files", word, text_after(rest, leads[i]));
			return;
		}
	}
	if (strcmp(name, "D") == 0 || strcmp(name, "DIR") == 0)
		begin("folders", word, rest);
	else
		begin(is_path || is_file ? "files" : "words", word, rest);
}

static void offer_value(const struct option *option, const char *word, const char *rest)
{
	static const char *const booleans[] = { "true", "false", NULL };
	const char *const *choices = option->type == OPTION_SWITCH ? booleans : option->choices;

	if (!choices) {
		offer_named(option->value_name ? option->value_name : "", option->is_path, word, rest);
		return;
	}
	begin("words", word, rest);
	for (; *choices; choices++)
		offer(rest, *choices, NULL);
}

static void offer_operand(const struct position *at, const char *word)
{
	AUTO_FREE char *usage = string_copy(at->command->operands);
	char *cursor = usage, *name = strsep(&cursor, " ");

	if (at->operands >= at->command->max_operands) {
		offer_flags(at->command, word);
		return;
	}
	/* The last name stands for all later operands. */
	for (size_t i = 0; i < at->operands && cursor; i++)
		name = strsep(&cursor, " ");
	if (!strchr(name, '|')) {
		offer_named(name, false, word, word);
		return;
	}
	begin("words", word, word);
	for (const char *choice; (choice = strsep(&name, "|"));)
		offer(word, choice, NULL);
}

static void offer_flag_or_value(const struct command *command, const char *word)
{
	struct flag flag = word[1] == '-' ? arguments_find_long(command, word + 2) : (struct flag){ 0 };

	if (flag.option && flag.value)
		offer_value(flag.option, word, flag.value);
	else
		offer_flags(command, word);
}

void complete_words(char **words)
{
	struct position at = { 0 };

	for (; words[0] && words[1]; words++)
		advance(&at, *words);

	const char *word = *words ? *words : "";

	if (at.lost)
		begin("words", word, word);
	else if (at.awaiting)
		offer_value(at.awaiting, word, word);
	else if (word[0] == '-' && !at.flags_ended)
		offer_flag_or_value(at.command, word);
	else if (at.command)
		offer_operand(&at, word);
	else
		offer_commands(at.family, word);
}
