/*
 * These functions parse the arguments, find the command and print help and errors. Only main.c and its helpers call
 * them, never a command.
 */
#pragma once

#include "cli.h"

#define HELP_PURPOSE "Bakes a dataset into an OCI image that pods mount as a read-only volume."
#define HELP_EXAMPLE "Example:\n  databake build ./fashion-mnist -t localhost:5000/fashion:v1 --push"
#define TABLE_LIMIT (COUNT_OF(((struct command *)0)->groups) + 1)

extern const struct option common_option_table[];

/* A command's tables, the common one first; any other may be NULL. The command NULL has only the common one. */
const struct option *arguments_table(const struct command *command, size_t index);
/* By name or, when that is NULL, by letter. Its `option` is NULL if there is none. */
struct flag arguments_find_flag(const struct command *command, const char *name, char letter);
/* By a flag's text after its dashes, "tag" or "tag=value", into which its `value` points. */
struct flag arguments_find_long(const struct command *command, const char *text);
/* Whether the flag takes the next argument. */
bool arguments_needs_value(const struct option *option);

/* Takes the common flags that stand before the command's name, and moves *arguments past them. */
bool arguments_parse_leading(char ***arguments, struct invocation *invocation, struct error *err);
bool arguments_parse(const struct command *command, char **arguments, struct invocation *invocation, struct error *err);
bool arguments_check_count(const struct command *command, const struct invocation *invocation, struct error *err);
/* `command` may be NULL. */
void arguments_release(const struct command *command, struct invocation *invocation);

/* NULL-ended. A name of two words, such as "k8s attach", puts the command in the family of its first. */
extern const struct command *const commands[];
/* The rest of the name where the command is in the family, else NULL. The family NULL holds all. */
const char *command_within(const struct command *command, const char *family);
bool command_is_family(const char *word);
const struct command *command_find(const char *family, const char *word, struct error *err);

/* These add a hint to `err`, and return false. `family`, `command` and suggest_help()'s `name` may be NULL. */
bool suggest_command(const char *family, const char *word, struct error *err);
bool suggest_flag(const struct command *command, const char *name, struct error *err);
bool suggest_help(const char *name, struct error *err);
/* Whether the name is near one of the command's flags, or is another command's. */
bool suggest_knows_flag(const struct command *command, const char *name);

/* Prints what the last of `words`, a NULL-ended command line without the program's name, may become. */
void complete_words(char **words);

/* "-t, --tag REF", with spaces in place of an absent letter. The caller frees it. */
char *help_spelling(const struct option *option);
void help_overview(const char *family);
void help_command(const struct command *command);

/* Messages and progress, on stderr. */
struct report *console_open(const struct common_options *options);
/* Ends its thread, as before a fork. It still takes messages. */
void console_stop_ticking(struct report *report);
/* For a process that runs unattended: its messages go to `log`, as lines of JSON. */
struct event_log;
void console_start_event_log(const struct invocation *invocation, struct event_log *log);
void console_close(struct report *report);
void console_print_error(const struct error *err);

/* Fails if anything printed did not reach stdout. */
bool print_flush(struct error *err);
