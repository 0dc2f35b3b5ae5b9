/*
 * This header says what a command is and what it gets: its parsed flags, the environment, a report and the options for
 * stores. A command is one file here, and one row in commands.c.
 */
#pragma once

#include "databake/base/json_name.h"
#include "databake/base/option.h"
#include "databake/oci/store.h"

enum exit_code {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_FOUND = 3, /* `diff` or `verify` found something */
};

/* The flags that every command takes. */
struct common_options {
	bool json, quiet, verbose, plain_http, skip_tls_verify, help, version;
	char *ca_file;
};

/* A flag as it was typed. */
struct flag {
	const struct option *table, *option;
	const char *value;
	const char *next; /* the argument after it, or NULL */
};

struct invocation {
	struct common_options common;
	struct strings operands;
	size_t dashes_at; /* how many of them stood before "--"; 0 without that */
	void *options;    /* the command's own struct, filled from its first table */
	struct {
		struct flag *items;
		size_t count, capacity;
	} flags;
	const struct environment *environment;
	struct report *report;      /* prints to stderr, progress included */
	struct store_options store; /* ready for store_open(), with no scratch */
	enum exit_code exit_code;   /* a command may set another, whether it then returns true or false */
};

struct option_group {
	const char *title;
	const struct option *table;
};

#define COMMAND_USAGE " [-- COMMAND...]"

struct command {
	const char *name, *operands, *summary;
	const char *details; /* more for --help, such as examples; may be NULL */
	size_t min_operands, max_operands;
	bool runs_command; /* more operands may follow a "--", and it checks those itself */
	/* The first fills invocation->options. Flags of the others are only collected in invocation->flags. */
	struct option_group groups[4];
	size_t options_size;
	bool (*run)(struct invocation *invocation, struct error *err);
};

/*
 * Writes to stdout, which holds only results. Names go through text_add_printable(). Write errors are caught at exit.
 */
void print_json(const json_t *value);
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints one element of a JSON array that may be too long to hold in memory. `index` counts from 0. */
void print_element(const json_t *value, size_t index);
void print_array_end(size_t count);
/* Takes the progress bar off the screen, before a result is printed. */
void console_end_progress(struct report *report);
