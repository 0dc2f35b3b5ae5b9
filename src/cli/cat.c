#include <unistd.h>

#include "databake/io/file.h"
#include "reading.h"

#define OUTPUT_BUFFER (256 * KiB)

static bool run_cat(struct invocation *invocation, struct error *err)
{
	const char *path = invocation->operands.items[1];
	SCOPED(operand) operand = { 0 };
	SCOPED(node_list) found = { 0 };

	if (invocation->common.json)
		return error_of_kind(err, ERROR_USAGE, "cat writes the file's own bytes, so it has no --json");
	if (!operand_open(&operand, invocation->operands.items[0], invocation, err))
		return false;
	struct image *image = operand_files(&operand, invocation->report, err);
	const struct node *file = image ? image_find(image, path, true, &found, err) : NULL;

	if (!file)
		return false;
	if (file->type == NODE_DIR) {
		error_set(err, "%s is a directory", *path ? path : "/");
		return error_hint(err, "`databake ls` lists it");
	}
	if (file->type != NODE_FILE)
		return error_set(err, "%s is a device, pipe or socket", path);
	AUTO(reader) *content = image_read(image, file, err);
	AUTO_FREE char *buffer = memory_resize(NULL, 1, OUTPUT_BUFFER);
	ssize_t got = -1;

	while (content && (got = reader_read(content, buffer, OUTPUT_BUFFER, err)) > 0)
		if (!file_write_all(STDOUT_FILENO, buffer, got, err))
			return error_wrap(err, "standard output");
	return got == 0 || error_wrap(err, "read %s", path);
}

const struct command command_cat = {
	.name = "cat",
	.operands = "IMAGE PATH",
	.summary = "Write one file of an image to standard output",
	.details = IMAGE_OR_FILE_HELP "\nOnly that file is downloaded, and each byte is verified before it is written.",
	.min_operands = 2,
	.max_operands = 2,
	.run = run_cat,
};
