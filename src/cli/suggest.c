/* Hints for a mistyped command or flag. */
#include <string.h>

#include "databake/base/text.h"
#include "frame.h"

/* Names for a command, and beside each the way to type it. */
struct guesses {
	struct strings names, spellings;
};

static void guesses_release(struct guesses *guesses)
{
	strings_release(&guesses->names);
	strings_release(&guesses->spellings);
}

static void add_guess(struct guesses *guesses, const char *name, const char *spelling)
{
	strings_add(&guesses->names, name);
	strings_add(&guesses->spellings, spelling);
}

/* Among equally near names, the first added wins. */
static const char *best_guess(struct guesses *guesses, const char *word)
{
	size_t count = guesses->names.count;
	const char *nearest;

	strings_add(&guesses->names, NULL);
	nearest = text_nearest(word, (const char *const *)guesses->names.items);
	for (size_t i = 0; i < count; i++)
		if (guesses->names.items[i] == nearest)
			return guesses->spellings.items[i];
	return NULL;
}

bool suggest_help(const char *name, struct error *err)
{
	return error_hint(err, "`databake %s%s--help` %s", name ? name : "", name ? " " : "",
			  !name || command_is_family(name) ? "lists the commands" : "shows how to use it");
}

bool suggest_command(const char *family, const char *word, struct error *err)
{
	SCOPED(guesses) guesses = { 0 };
	const char *guess;

	for (size_t i = 0; commands[i]; i++) {
		const char *name = command_within(commands[i], family);
		AUTO_FREE char *first = name ? string_copy_n(name, strcspn(name, " ")) : NULL;

		if (first)
			add_guess(&guesses, first, family ? commands[i]->name : first);
	}
	/* `attach` and `k8s-attach` both mean `k8s attach`. */
	for (size_t i = 0; commands[i]; i++) {
		const char *name = commands[i]->name, *blank = strchr(name, ' ');

		add_guess(&guesses, name, name);
		if (blank)
			add_guess(&guesses, blank + 1, name);
	}
	add_guess(&guesses, "help", "--help");
	add_guess(&guesses, "version", "--version");
	guess = best_guess(&guesses, word);
	return guess ? error_hint(err, "did you mean `databake %s`?", guess) : suggest_help(family, err);
}

static const char *nearest_flag(const struct command *command, const char *name)
{
	SCOPED(strings) names = { 0 };
	const char *nearest;

	if (arguments_find_flag(command, name, 0).option)
		return name;
	for (size_t i = 0; i < TABLE_LIMIT; i++)
		for (const struct option *option = arguments_table(command, i); option && option->name; option++)
			strings_add(&names, option->name);
	strings_add(&names, NULL);
	nearest = text_nearest(name, (const char *const *)names.items);
	return nearest ? arguments_find_flag(command, nearest, 0).option->name : NULL;
}

static const struct command *command_with_flag(const char *name)
{
	for (size_t i = 0; *name && commands[i]; i++)
		if (arguments_find_flag(commands[i], name[1] ? name : NULL, *name).option)
			return commands[i];
	return NULL;
}

bool suggest_knows_flag(const struct command *command, const char *name)
{
	return nearest_flag(command, name) || command_with_flag(name);
}

/* The letter itself, as in --t, or in its other case. */
static const struct option *flag_of_letter(const struct command *command, char letter)
{
	const struct option *option = arguments_find_flag(command, NULL, letter).option;
	char other = (char)(letter ^ ('a' - 'A'));

	return option || !other ? option : arguments_find_flag(command, NULL, other).option;
}

bool suggest_flag(const struct command *command, const char *name, struct error *err)
{
	const struct option *lettered = name[0] && !name[1] ? flag_of_letter(command, name[0]) : NULL;
	const struct command *owner = command_with_flag(name);
	const char *nearest = nearest_flag(command, name);

	if (!command && owner && !(nearest && strcmp(nearest, name) == 0))
		return error_hint(err, "a command's own flags go after its name");
	if (lettered)
		return error_hint(err, "did you mean -%c (--%s)?", lettered->letter, lettered->name);
	if (nearest)
		return error_hint(err, "did you mean --%s?", nearest);
	if (command && owner && name[1])
		return error_hint(err, "`databake %s` has it; `databake %s --help` shows this command's flags",
				  owner->name, command->name);
	return suggest_help(command ? command->name : NULL, err);
}
