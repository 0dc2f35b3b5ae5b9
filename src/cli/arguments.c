/* Flags and operands, in any order, as the option tables declare them. */
#include <string.h>

#include "databake/base/text.h"
#include "frame.h"

#define COMMON(field) .offset = offsetof(struct common_options, field)

const struct option common_option_table[] = {
	{ "json", 0, OPTION_SWITCH, COMMON(json), NULL, "Print the result as JSON" },
	{ "quiet", 'q', OPTION_SWITCH, COMMON(quiet), NULL, "Show only warnings and errors" },
	{ "verbose", 'v', OPTION_SWITCH, COMMON(verbose), NULL, "Show each step" },
	{ "plain-http", 0, OPTION_SWITCH, COMMON(plain_http), NULL,
	  "Reach the registry without TLS (the default on loopback)" },
	{ "ca-file", 0, OPTION_TEXT, COMMON(ca_file), "F", "Also trust the CAs in this PEM file" },
	{ "skip-tls-verify", 0, OPTION_SWITCH, COMMON(skip_tls_verify), NULL, "Accept any TLS certificate" },
	{ "help", 'h', OPTION_SWITCH, COMMON(help), NULL, "Show this help" },
	{ "version", 0, OPTION_SWITCH, COMMON(version), NULL, "Show the version" },
	{ 0 },
};

struct parser {
	const struct command *command; /* NULL before its name */
	struct invocation *invocation;
	char **next;
};

const struct option *arguments_table(const struct command *command, size_t index)
{
	if (index == 0)
		return common_option_table;
	return command ? command->groups[index - 1].table : NULL;
}

struct flag arguments_find_flag(const struct command *command, const char *name, char letter)
{
	for (size_t i = 0; i < TABLE_LIMIT; i++) {
		const struct option *table = arguments_table(command, i);

		for (const struct option *option = table; option && option->name; option++)
			if (name ? strcmp(option->name, name) == 0 : option->letter == letter)
				return (struct flag){ table, option };
	}
	return (struct flag){ 0 };
}

static bool refuse_unknown(const struct parser *parser, const char *dashes, const char *text, struct error *err)
{
	/* With the space after a flag left out, a URL becomes a part of its name. */
	AUTO_FREE char *name = string_copy_n(text, strcspn(text, "=:?#;@ "));

	error_of_kind(err, ERROR_USAGE, "unknown flag %s%s", dashes, name);
	return suggest_flag(parser->command, name, err);
}

struct flag arguments_find_long(const struct command *command, const char *text)
{
	size_t length = strcspn(text, "=");
	AUTO_FREE char *name = string_copy_n(text, length);
	struct flag flag = arguments_find_flag(command, name, 0);

	flag.value = text[length] ? text + length + 1 : NULL;
	return flag;
}

bool arguments_needs_value(const struct option *option)
{
	return option->type != OPTION_SWITCH && option->type != OPTION_PRESET && !option->implied;
}

static bool take_flag(struct parser *parser, struct flag flag, struct error *err)
{
	struct invocation *invocation = parser->invocation;
	void *target = flag.table == common_option_table ? &invocation->common : invocation->options;

	/* `-t $UNSET --push` must not make "--push" the tag. */
	if (!flag.value && arguments_needs_value(flag.option) && *parser->next && !text_after(*parser->next, "--"))
		flag.value = *parser->next++;
	flag.next = *parser->next;
	LIST_PUSH(&invocation->flags, flag);
	if (flag.table != common_option_table && flag.table != arguments_table(parser->command, 1))
		return true;
	return option_set(flag.option, target, flag.value, err) || error_wrap(err, "--%s", flag.option->name);
}

static bool take_long(struct parser *parser, const char *text, struct error *err)
{
	struct flag flag = arguments_find_long(parser->command, text);

	return flag.option ? take_flag(parser, flag, err) : refuse_unknown(parser, "--", text, err);
}

/* What follows an unknown letter may be its value, as in docker's -pPASSWORD, so only a near miss is shown whole. */
static bool refuse_letter(const struct parser *parser, const char *text, char letter, struct error *err)
{
	AUTO_FREE char *name = string_copy_n(text, strcspn(text, "="));
	bool whole = (unsigned char)letter >= 0x80 || suggest_knows_flag(parser->command, name);

	return refuse_unknown(parser, "-", whole ? text : (char[]){ letter, '\0' }, err);
}

static bool take_letters(struct parser *parser, const char *text, struct error *err)
{
	/* `-output DIR` would write to the directory "utput". */
	if (arguments_find_long(parser->command, text).option)
		return refuse_unknown(parser, "-", text, err);
	for (const char *letter = text; *letter; letter++) {
		struct flag flag = arguments_find_flag(parser->command, NULL, *letter);

		if (!flag.option)
			return refuse_letter(parser, text, *letter, err);
		if (arguments_needs_value(flag.option)) {
			flag.value = letter[1] ? letter + 1 + (letter[1] == '=') : NULL;
			return take_flag(parser, flag, err);
		}
		if (!take_flag(parser, flag, err))
			return false;
	}
	return true;
}

static bool is_flag(const char *argument)
{
	return argument && argument[0] == '-' && argument[1];
}

static bool take_next_flag(struct parser *parser, struct error *err)
{
	const char *argument = *parser->next++;

	return argument[1] == '-' ? take_long(parser, argument + 2, err) : take_letters(parser, argument + 1, err);
}

/* Word processors and chat programs turn -- into an en or em dash. */
static bool take_operand(struct parser *parser, struct error *err)
{
	static const char *const dashes[] = { "\u2013", "\u2014" };
	const char *argument = *parser->next++;

	for (size_t i = 0; i < COUNT_OF(dashes); i++) {
		const char *text = text_after(argument, dashes[i]);

		if (text && arguments_find_long(parser->command, text).option)
			return refuse_unknown(parser, dashes[i], text, err);
	}
	strings_add(&parser->invocation->operands, argument);
	return true;
}

bool arguments_parse_leading(char ***arguments, struct invocation *invocation, struct error *err)
{
	struct parser parser = { NULL, invocation, *arguments };

	while (is_flag(*parser.next))
		if (!take_next_flag(&parser, err))
			return false;
	*arguments = parser.next;
	return true;
}

bool arguments_parse(const struct command *command, char **arguments, struct invocation *invocation, struct error *err)
{
	struct parser parser = { command, invocation, arguments };
	bool flags_ended = false;

	invocation->options = memory_zeroed(1, command->options_size);
	while (*parser.next) {
		if (flags_ended) {
			strings_add(&invocation->operands, *parser.next++);
		} else if (strcmp(*parser.next, "--") == 0) {
			flags_ended = true;
			invocation->dashes_at = invocation->operands.count;
			parser.next++;
		} else if (!(is_flag(*parser.next) ? take_next_flag : take_operand)(&parser, err)) {
			return false;
		}
	}
	return true;
}

bool arguments_check_count(const struct command *command, const struct invocation *invocation, struct error *err)
{
	size_t count = invocation->operands.count;

	if (count >= command->min_operands && (count <= command->max_operands || command->runs_command))
		return true;
	error_of_kind(err, ERROR_USAGE, "too %s arguments; usage: databake %s %s%s[OPTIONS]",
		      count < command->min_operands ? "few" : "many", command->name, command->operands,
		      *command->operands ? " " : "");
	return suggest_help(command->name, err);
}

void arguments_release(const struct command *command, struct invocation *invocation)
{
	if (command && invocation->options)
		options_release(command->groups[0].table, invocation->options);
	options_release(common_option_table, &invocation->common);
	strings_release(&invocation->operands);
	free(invocation->options);
	free(invocation->flags.items);
}
