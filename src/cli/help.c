#include "databake/base/buffer.h"
#include "frame.h"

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

static void print_options(const char *title, const struct option *table)
{
	if (!table || !table->name)
		return;
	print_line("\n%s:", title ? title : "Options");
	for (const struct option *option = table; option->name; option++) {
		AUTO_FREE char *spelling = help_spelling(option);

		print_line("  %-29s %s", spelling, option->help);
	}
}

void help_overview(const char *family)
{
	print_line(HELP_PURPOSE "\n\nUsage: databake %s%sCOMMAND [OPTIONS]\n\nCommands:", family ? family : "",
		   family ? " " : "");
	for (size_t i = 0; commands[i]; i++)
		if (command_within(commands[i], family))
			print_line("  %-14s %s", commands[i]->name, commands[i]->summary);
	print_options("Options of every command", common_option_table);
	print_line("%s\n`databake COMMAND --help` tells more.", family ? "" : "\n" HELP_EXAMPLE "\n");
}

void help_command(const struct command *command)
{
	print_line("%s\n\nUsage: databake %s %s%s[OPTIONS]%s", command->summary, command->name, command->operands,
		   *command->operands ? " " : "", command->runs_command ? COMMAND_USAGE : "");
	if (command->details)
		print_line("\n%s", command->details);
	for (size_t i = 0; i < COUNT_OF(command->groups); i++)
		print_options(command->groups[i].title, command->groups[i].table);
	print_options("Options of every command", common_option_table);
}
