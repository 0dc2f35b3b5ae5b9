/* The commands that read images open them, and find paths in them, through these functions. */
#pragma once

#include "cli.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "databake/image/dataset.h"

#define IMAGE_HELP "IMAGE is HOST/REPO[:TAG][@DIGEST] in a registry, or oci:DIR[:TAG] in a layout."
#define IMAGE_OR_FILE_HELP IMAGE_HELP "\nIt may also be a .sqfs or .erofs file."

/* The row of --key, for options that have a `struct strings keys`. */
#define KEY_OPTION(type)                                                                                               \
	{                                                                                                              \
		"key", 0, OPTION_LIST, offsetof(type, keys),                                                           \
			.value_name = "FILE",                                                                          \
			.help = "Refuse the image unless this cosign public key, or one of several, has signed it"     \
	}

/* An IMAGE operand. Starts zeroed. */
struct operand {
	struct reference reference; /* its tag is filled in where none was written, unless it is pinned */
	struct store *store;
	char *name;          /* the tag or digest to ask the store for */
	struct image *image; /* after operand_open() */
};

/* Whether the first `length` bytes name a layout on this machine. */
bool is_layout(const char *text, size_t length);
/* As reference_parse(), but refuses the bare name of a local layout, and a filesystem file. */
bool parse_image_name(struct reference *reference, const char *text, struct error *err);
/* The same, but takes a .sqfs or .erofs file. */
bool parse_image_or_file(struct reference *reference, const char *text, struct error *err);

bool operand_locate(struct operand *operand, const char *text, struct invocation *invocation, struct error *err);
/* Also takes a filesystem file, and reads the manifests. */
bool operand_open(struct operand *operand, const char *text, struct invocation *invocation, struct error *err);
/* The same, but with any `key_files` it refuses an image that none of them has signed, as trust_check() does. */
bool operand_open_trusted(struct operand *operand, const char *text, const struct strings *key_files,
			  struct invocation *invocation, struct error *err);
/*
 * For a caller that opens the image by itself: checks it likewise, and gives `text` with the digest that was checked,
 * so that a tag which moves meanwhile has no effect. Without keys it gives `text` as it is. The caller frees it.
 */
char *pin_trusted(const char *text, const struct strings *key_files, struct invocation *invocation, struct error *err);
/* Where an open operand's files are cheapest to look up: its image or that image's sibling. Borrowed. */
struct image *operand_files(struct operand *operand, struct report *report, struct error *err);
/* HOST/REPO:TAG@DIGEST of an open operand, as a new JSON string. */
json_t *operand_pinned(const struct operand *operand);
/* Its digest likewise, or JSON null for a file. */
json_t *operand_digest(const struct operand *operand);
void operand_release(struct operand *operand);
