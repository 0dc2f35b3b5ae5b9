#include <string.h>

#include "copying.h"
#include "digest_file.h"

struct push_options {
	uint64_t chunk_size;
	char *digest_file;
};

static const struct option push_table[] = {
	CHUNK_SIZE_OPTION(struct push_options),
	DIGEST_FILE_OPTION(struct push_options),
	{ 0 },
};

static bool run_push(struct invocation *invocation, struct error *err)
{
	const struct push_options *options = invocation->options;
	const char *source = invocation->operands.items[0];
	SCOPED(reference) target = { 0 };

	/* Without this, a directory's name would be looked up on Docker Hub. */
	if (!text_after(source, "oci:")) {
		error_of_kind(err, ERROR_USAGE, "push takes a layout, written oci:DIR[:TAG], not %s", source);
		if (is_layout(source, strcspn(source, ":@")))
			return error_hint(err, "write oci:%s", source);
		return error_hint(err, "to push a directory of files, run `databake build DIR -t REF --push`");
	}
	invocation->store.chunk_size = options->chunk_size;
	return reference_parse(&target, invocation->operands.items[1], err) &&
	       copy_operand(invocation, &(struct copy_order){ &target, .digest_file = options->digest_file }, err);
}

const struct command command_push = {
	.name = "push",
	.operands = "oci:DIR[:TAG] REF",
	.summary = "Upload an image from a layout",
	.details =
		"Digests are kept, and the sibling tag and the provenance come along. A REF without a tag keeps the\n"
		"layout's. The same command again resumes.",
	.min_operands = 2,
	.max_operands = 2,
	.groups = { { "Options", push_table } },
	.options_size = sizeof(struct push_options),
	.run = run_push,
};
