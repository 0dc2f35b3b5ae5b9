#include <string.h>

#include "copying.h"
#include "databake/oci/credentials.h"
#include "digest_file.h"

struct copy_options {
	struct strings keys;
	uint64_t chunk_size;
	char *digest_file;
};

static const struct option copy_table[] = {
	KEY_OPTION(struct copy_options),
	CHUNK_SIZE_OPTION(struct copy_options),
	DIGEST_FILE_OPTION(struct copy_options),
	{ 0 },
};

static bool run_copy(struct invocation *invocation, struct error *err)
{
	const struct copy_options *options = invocation->options;
	const char *destination = invocation->operands.items[1];
	SCOPED(reference) source = { 0 };
	SCOPED(reference) target = { 0 };

	if (!parse_image_name(&source, invocation->operands.items[0], err) ||
	    !parse_image_name(&target, destination, err))
		return false;
	/* It would be a repository among Docker Hub's official images. */
	if (!target.layout && !strchr(destination, '/'))
		return error_of_kind(err, ERROR_USAGE, "%s names no repository", destination) ||
		       error_hint(err, "write HOST/REPO[:TAG] or oci:DIR[:TAG]; `databake tag` takes a tag alone");
	/* A password in the environment is meant for one registry. */
	if (source.host && target.host && strcmp(source.host, target.host) != 0)
		invocation->store.credentials_host = CREDENTIALS_HOST_UNCLEAR;
	invocation->store.chunk_size = options->chunk_size;
	return copy_operand(invocation,
			    &(struct copy_order){ &target, &options->keys, options->digest_file, .may_qualify = true },
			    err);
}

const struct command command_copy = {
	.name = "copy",
	.operands = "IMAGE TARGET",
	.summary = "Copy an image between registries and layouts",
	.details = IMAGE_HELP
	" So is TARGET.\n"
	"Digests are kept, and the sibling tag, the build record and signatures come along. A TARGET without a tag\n"
	"keeps the image's. Every byte is verified, none goes through a local file, and the same command again "
	"resumes.",
	.min_operands = 2,
	.max_operands = 2,
	.groups = { { "Options", copy_table } },
	.options_size = sizeof(struct copy_options),
	.run = run_copy,
};
