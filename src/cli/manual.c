/* Man pages, from the tables that --help prints. */
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "frame.h"

struct item {
	const char *term, *meaning;
};

static const struct item exit_codes[] = {
	{ "0", "Done" },
	{ "1", "Failed" },
	{ "2", "Bad usage or recipe" },
	{ "3", "A check or comparison found something" },
	{ 0 },
};

static const struct item variables[] = {
	{ "DATABAKE_USERNAME, DATABAKE_PASSWORD", "Registry credentials, used before any saved ones" },
	{ "DATABAKE_REGISTRY", "The one host that gets those credentials; needed where a command names several" },
	{ "REGISTRY_AUTH_FILE, DOCKER_CONFIG", "Where saved credentials are (default: ~/.docker/config.json)" },
	{ "SSL_CERT_FILE, SSL_CERT_DIR, CURL_CA_BUNDLE", "CAs to trust beside the system's" },
	{ "https_proxy, http_proxy, all_proxy, no_proxy", "Proxies, in either case" },
	{ "DATABAKE_GIT_USERNAME, DATABAKE_GIT_TOKEN", "Credentials for git sources over HTTPS" },
	{ "DATABAKE_CACHE_DIR", "Where mounts keep what they have fetched" },
	{ "DATABAKE_IMAGE", "databake's own container image, for the pods that it describes" },
	{ "DATABAKE_CHECKPOINT_SECONDS", "How often a build writes its checkpoint; 30 by default" },
	{ "DATABAKE_RETRY_SECONDS", "How long to go on trying without progress" },
	{ "DATABAKE_STALL_SECONDS", "How long a request may stay silent" },
	{ "SOURCE_DATE_EPOCH", "The time of creation that an image's config states" },
	{ "TMPDIR", "The first choice of scratch directory" },
	{ 0 },
};

/* roff would typeset these, and a pasted command would then not run. */
static void add_text(struct buffer *page, const char *text)
{
	static const char special[] = "\\-'`\"^~";
	static const char *const escapes[] = { "\\e", "\\-", "\\(aq", "\\(ga", "\\(dq", "\\(ha", "\\(ti" };

	if (*text == '.')
		buffer_add_string(page, "\\&");
	for (; *text; text++) {
		const char *found = strchr(special, *text);

		if (found)
			buffer_add_string(page, escapes[found - special]);
		else
			buffer_add_char(page, *text);
	}
}

static void add_between(struct buffer *page, const char *before, const char *text, const char *after)
{
	buffer_add_string(page, before);
	add_text(page, text);
	buffer_add_string(page, after);
}

static void add_item(struct buffer *page, const char *term, const char *meaning)
{
	add_between(page, ".TP\n\\fB", term, "\\fR\n");
	add_between(page, "", meaning, "\n");
}

static void add_items(struct buffer *page, const char *title, const struct item *items)
{
	buffer_format(page, ".SH \"%s\"\n", title);
	for (; items->term; items++)
		add_item(page, items->term, items->meaning);
}

static void add_options(struct buffer *page, const char *title, const struct option *table)
{
	if (title && table && table->name)
		add_between(page, ".SS \"", title, "\"\n");
	for (const struct option *option = table; option && option->name; option++) {
		AUTO_FREE char *spelling = help_spelling(option);

		add_item(page, text_trim(spelling), option->help);
		if (!option->choices || strchr(option->value_name, '|'))
			continue;
		for (size_t i = 0; option->choices[i]; i++)
			add_between(page, i ? ", " : ".br\nValues: ", option->choices[i], "");
		buffer_add_char(page, '\n');
	}
}

/* Indented lines are examples, and keep their shape. */
static void add_details(struct buffer *page, const char *details)
{
	AUTO_FREE char *copy = string_copy(details);
	bool in_example = false, in_paragraph = false;

	for (char *cursor = copy, *line; (line = text_next_line(&cursor));) {
		bool indented = *line == ' ';

		if (in_example != indented)
			buffer_add_string(page, indented ? ".PP\n.EX\n" : ".EE\n");
		if (*line && !indented && !in_paragraph)
			buffer_add_string(page, ".PP\n");
		if (*line)
			add_between(page, "", line, "\n");
		in_example = indented;
		in_paragraph = *line && !indented;
	}
	if (in_example)
		buffer_add_string(page, ".EE\n");
}

static char *page_name(const struct command *command)
{
	char *name = command ? string_format("databake-%s", command->name) : string_copy("databake");

	for (char *blank; (blank = strchr(name, ' '));)
		*blank = '-';
	return name;
}

static void add_head(struct buffer *page, const char *name, const char *summary)
{
	add_between(page, ".TH \"", name, "\" 1 \"\" \"databake " DATABAKE_VERSION "\" \"User Commands\"\n");
	add_between(page, ".nh\n.ad l\n.SH NAME\n", name, " \\- ");
	add_between(page, "", summary, "\n.SH SYNOPSIS\n");
}

static void add_overview(struct buffer *page)
{
	add_head(page, "databake", "Bake a dataset into an OCI image");
	buffer_add_string(page, "\\fBdatabake\\fR COMMAND [OPTIONS]\n.SH DESCRIPTION\n");
	add_details(page, HELP_PURPOSE "\n\n" HELP_EXAMPLE);
	buffer_add_string(page, ".SH COMMANDS\n");
	for (size_t i = 0; commands[i]; i++) {
		AUTO_FREE char *name = page_name(commands[i]);

		add_item(page, commands[i]->name, commands[i]->summary);
		add_between(page, ".br\nSee \\fB", name, "\\fR(1).\n");
	}
	buffer_add_string(page, ".SH OPTIONS\nEvery command takes these. Options may follow operands.\n");
	add_options(page, NULL, common_option_table);
	add_items(page, "ENVIRONMENT", variables);
	add_items(page, "EXIT STATUS", exit_codes);
}

static void add_command(struct buffer *page, const char *name, const struct command *command)
{
	add_head(page, name, command->summary);
	add_between(page, "\\fBdatabake ", command->name, "\\fR ");
	add_between(page, "", command->operands, *command->operands ? " " : "");
	add_between(page, "[OPTIONS]", command->runs_command ? COMMAND_USAGE : "", "\n");
	add_between(page, ".SH DESCRIPTION\n", command->summary, ".\n");
	if (command->details)
		add_details(page, command->details);
	buffer_add_string(page, ".SH OPTIONS\n");
	for (size_t i = 0; i < COUNT_OF(command->groups); i++)
		add_options(page, command->groups[i].title, command->groups[i].table);
	add_options(page, "Options of every command", common_option_table);
	buffer_add_string(page, ".SH \"SEE ALSO\"\n\\fBdatabake\\fR(1)\n");
}

/* The command NULL has the overview. */
static bool write_page(const char *dir, const struct command *command, struct error *err)
{
	AUTO_FREE char *name = page_name(command), *path = string_format("%s/%s.1", dir, name);
	SCOPED(buffer) page = { 0 };

	if (command)
		add_command(&page, name, command);
	else
		add_overview(&page);
	return file_replace(path, page.data, page.size, 0666, err);
}

static bool run(struct invocation *invocation, struct error *err)
{
	const char *dir = invocation->operands.items[0];
	bool ok;

	if (!*dir)
		return error_of_kind(err, ERROR_USAGE, "the directory's name is empty");
	ok = file_make_dirs(dir, 0777, err) && write_page(dir, NULL, err);
	for (size_t i = 0; ok && commands[i]; i++)
		ok = write_page(dir, commands[i], err);
	return ok;
}

const struct command command_manual = {
	.name = "manual",
	.operands = "DIR",
	.summary = "Write the man pages into a directory",
	.details = "Example:\n  databake manual ~/.local/share/man/man1",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
