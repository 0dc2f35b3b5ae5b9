#include <string.h>

#include "databake/base/text.h"
#include "frame.h"

#define WIDTH 80
#define OPTION_COLUMN 28
#define COMMAND_COLUMN 18

char *help_spelling(const struct option *option)
{
	SCOPED(buffer) spelling = { 0 };

	if (option->letter)
		buffer_format(&spelling, "-%c, --%s", option->letter, option->name);
	else
		buffer_format(&spelling, "    --%s", option->name);
	if (option->implied)
		buffer_format(&spelling, "[=%s]", option->value_name);
	else if (option->value_name)
		buffer_format(&spelling, " %s", option->value_name);
	return buffer_take(&spelling);
}

/* Prints `lead`, and then `text` from the column `indent` on, broken at spaces. */
static void print_wrapped(const char *lead, size_t indent, const char *text)
{
	if (strlen(lead) >= MAX(indent, 1)) {
		print_line("%s", lead);
		lead = "";
	}
	while (*text) {
		size_t length = strlen(text), space = WIDTH - indent;
		const char *last = length > space ? memrchr(text, ' ', space + 1) : NULL;

		length = last ? (size_t)(last - text) : length > space ? strcspn(text, " ") : length;
		print_line("%-*s%.*s", (int)indent, lead, (int)length, text);
		text += length + strspn(text + length, " ");
		lead = "";
	}
}

/* A command line is broken before a flag or an operator, as a shell would take it. */
static void print_example(const char *line)
{
	for (int indent = 0;; indent = 4) {
		size_t space = WIDTH - (size_t)indent, cut = 0;

		for (size_t i = 4; strlen(line) > space && i + strlen(" \\") <= space; i++)
			if (line[i] == ' ' && strchr("-|&>", line[i + 1]))
				cut = i;
		if (!cut) {
			print_line("%*s%s", indent, "", line);
			return;
		}
		print_line("%*s%.*s \\", indent, "", (int)cut, line);
		line += cut + 1;
	}
}

/* Indented lines are examples. The others form paragraphs. */
static void print_details(const char *details)
{
	AUTO_FREE char *copy = string_format("%s\n", details);
	SCOPED(buffer) paragraph = { 0 };

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		if (*line && *line != ' ') {
			buffer_format(&paragraph, "%s%s", paragraph.size ? " " : "", line);
			continue;
		}
		print_wrapped("", 0, buffer_text(&paragraph));
		buffer_truncate(&paragraph, 0);
		if (rest)
			print_example(line);
	}
}

static void print_row(const char *name, size_t column, const char *text)
{
	AUTO_FREE char *lead = string_format("  %s", name);

	print_wrapped(lead, column, text);
}

static void print_options(const char *title, const struct option *table)
{
	if (!table || !table->name)
		return;
	print_line("\n%s:", title ? title : "Options");
	for (const struct option *option = table; option->name; option++) {
		AUTO_FREE char *spelling = help_spelling(option);

		print_row(spelling, OPTION_COLUMN, option->help);
	}
}

void help_overview(const char *family)
{
	print_line(HELP_PURPOSE "\n\nUsage: databake %s%sCOMMAND [OPTIONS]\n\nCommands:", family ? family : "",
		   family ? " " : "");
	for (size_t i = 0; commands[i]; i++)
		if (command_within(commands[i], family))
			print_row(commands[i]->name, COMMAND_COLUMN, commands[i]->summary);
	print_options("Options of every command", common_option_table);
	print_line("%s\n`databake COMMAND --help` tells more.", family ? "" : "\n" HELP_EXAMPLE "\n");
}

void help_command(const struct command *command)
{
	print_wrapped("", 0, command->summary);
	print_line("\nUsage: databake %s %s%s[OPTIONS]%s", command->name, command->operands,
		   *command->operands ? " " : "", command->runs_command ? COMMAND_USAGE : "");
	if (command->details) {
		print_line("%s", "");
		print_details(command->details);
	}
	for (size_t i = 0; i < COUNT_OF(command->groups); i++)
		print_options(command->groups[i].title, command->groups[i].table);
	print_options("Options of every command", common_option_table);
}
