#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/tree/path.h"
#include "reading.h"
#include "shown.h"

struct ls_options {
	bool long_form, recursive;
};

static const struct option ls_table[] = {
	{ "long", 'l', OPTION_SWITCH, offsetof(struct ls_options, long_form),
	  .help = "Show modes, sizes and link targets" },
	{ "recursive", 'R', OPTION_SWITCH, offsetof(struct ls_options, recursive),
	  .help = "List everything beneath PATH, by its full path" },
	{ 0 },
};

static const char *mode_of(const struct node *node)
{
	switch (node->type) {
	case NODE_FILE:
		return node->executable ? "-rwxr-xr-x" : "-rw-r--r--";
	case NODE_DIR:
		return "drwxr-xr-x";
	case NODE_SYMLINK:
		return "lrwxrwxrwx";
	default:
		return "?rw-r--r--";
	}
}

static void print_node(const struct node *node, bool full_path, bool long_form)
{
	SCOPED(buffer) line = { 0 };

	if (long_form)
		buffer_format(&line, "%s %12" PRIu64 " ", mode_of(node), node->type == NODE_DIR ? 0 : node->size);
	text_add_printable(&line, full_path ? node->path : path_name(node->path));
	if (long_form && node->type == NODE_SYMLINK) {
		buffer_add_string(&line, " -> ");
		text_add_printable(&line, node->target);
	}
	print_line("%s", buffer_text(&line));
}

/* As ls(1): a link to a directory stands for the directory, but under -l only with a final slash. */
static const struct node *find_listed(struct image *image, const char *path, bool long_form, struct node_list *owner,
				      struct error *err)
{
	const struct node *node = image_find(image, path, false, owner, err);

	if (!node || node->type != NODE_SYMLINK || (long_form && !text_ends_with(path, "/")))
		return node;
	const struct node *target = image_find(image, path, true, owner, err);

	if (!target && err->kind != ERROR_MISSING)
		return NULL;
	return target && target->type == NODE_DIR ? target : node;
}

static bool run_ls(struct invocation *invocation, struct error *err)
{
	const struct ls_options *options = invocation->options;
	const char *path = invocation->operands.count > 1 ? invocation->operands.items[1] : "";
	SCOPED(operand) operand = { 0 };
	SCOPED(node_list) found = { 0 };
	SCOPED(node_list) content = { 0 };

	if (!operand_open(&operand, invocation->operands.items[0], invocation, err))
		return false;
	struct image *image = operand_files(&operand, invocation->report, err);
	const struct node *top = image ? find_listed(image, path, options->long_form, &found, err) : NULL;
	bool is_dir = top && top->type == NODE_DIR;

	if (!top || (is_dir && !image_list(image, top, options->recursive, &content, err)))
		return false;
	size_t count = is_dir ? content.count - 1 : 1;

	for (size_t i = 0; i < count; i++) {
		const struct node *node = is_dir ? content.items[i + 1] : top;
		AUTO_JSON json_t *json = invocation->common.json ? json_of_node(node) : NULL;

		if (!cancel_check(err))
			return false;
		if (json)
			print_element(json, i);
		else
			print_node(node, options->recursive || !is_dir, options->long_form);
	}
	if (invocation->common.json)
		print_array_end(count);
	return true;
}

const struct command command_ls = {
	.name = "ls",
	.operands = "IMAGE [PATH]",
	.summary = "List the files of an image, without downloading it",
	.details = IMAGE_OR_FILE_HELP,
	.min_operands = 1,
	.max_operands = 2,
	.groups = { { "Options", ls_table } },
	.options_size = sizeof(struct ls_options),
	.run = run_ls,
};
