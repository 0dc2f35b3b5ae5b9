#include "reading.h"

#include <string.h>
#include <unistd.h>

#include "databake/image/trust.h"
#include "databake/io/file.h"

#define DEFAULT_TAG "latest"
#define TAGS_IN_A_HINT 10

static bool hint_at_tags(const struct strings *tags, struct error *err)
{
	SCOPED(buffer) names = { 0 };

	for (size_t i = 0; i < MIN(tags->count, TAGS_IN_A_HINT); i++)
		buffer_format(&names, "%s%s", i ? ", " : "", tags->items[i]);
	if (tags->count > TAGS_IN_A_HINT)
		buffer_format(&names, " and %zu more", tags->count - TAGS_IN_A_HINT);
	return tags->count && error_hint(err, "name one of its tags: %s", buffer_text(&names));
}

static bool choose_tag(struct operand *operand, struct error *err)
{
	struct reference *reference = &operand->reference;
	SCOPED(strings) tags = { 0 };

	if (reference->layout && !catalog_tags(operand->store, &tags, err))
		return false;
	if (tags.count > 1 && !strings_contain(&tags, DEFAULT_TAG)) {
		error_of_kind(err, ERROR_USAGE, "oci:%s holds %zu images, and none is tagged " DEFAULT_TAG,
			      reference->layout, tags.count);
		return hint_at_tags(&tags, err);
	}
	reference->tag = string_copy(tags.count == 1 ? tags.items[0] : DEFAULT_TAG);
	return true;
}

bool is_layout(const char *text, size_t length)
{
	AUTO_FREE char *marker = string_format("%.*s/oci-layout", (int)length, text);

	return access(marker, F_OK) == 0;
}

/* A mistyped file name must not be looked up on Docker Hub, but HOST/REPO:v1.erofs is a good reference. */
static bool names_file(const char *text)
{
	if (text_after(text, "oci:") || !packer_of_file_name(text, &(struct error){ 0 }) ||
	    is_layout(text, strlen(text)))
		return false;
	size_t first = strcspn(text, "/");
	bool has_host = text[first] && *text != '.' && (memchr(text, '.', first) || text_after(text, "localhost/"));

	return access(text, F_OK) == 0 || (!has_host && !strchr(text, ':'));
}

bool parse_image_or_file(struct reference *reference, const char *text, struct error *err)
{
	if (!names_file(text))
		return parse_image_name(reference, text, err);
	/* A mount leaves the current directory. */
	*reference = (struct reference){ .layout = file_absolute(text), .is_file = true };
	return true;
}

bool parse_image_name(struct reference *reference, const char *text, struct error *err)
{
	if (names_file(text)) {
		error_of_kind(err, ERROR_USAGE,
			      "%s names a filesystem file, and this needs an image in a registry or layout", text);
		return error_hint(err,
				  "`databake pull FILE --extract DIR` gives its files, which `databake build` takes");
	}
	bool parsed = reference_parse(reference, text, err);

	/* A name without a host would go to Docker Hub. */
	if ((parsed && (reference->layout || text_after(text, reference->host))) || !*text ||
	    !(is_layout(text, strlen(text)) || is_layout(text, strcspn(text, ":@"))))
		return parsed;
	error_of_kind(err, ERROR_USAGE, "%s names a layout on this machine, not an image in a registry", text);
	return error_hint(err, "write oci:%s", text);
}

static bool open_store(struct operand *operand, struct invocation *invocation, struct error *err)
{
	struct reference *reference = &operand->reference;

	operand->store = store_open(reference, &invocation->store, err);
	if (!operand->store || (!reference->tag && !reference->pinned && !choose_tag(operand, err)))
		return false;
	operand->name = string_copy(reference->pinned ? digest_format(&reference->digest).text : reference->tag);
	return true;
}

bool operand_locate(struct operand *operand, const char *text, struct invocation *invocation, struct error *err)
{
	return parse_image_name(&operand->reference, text, err) && open_store(operand, invocation, err);
}

bool operand_open(struct operand *operand, const char *text, struct invocation *invocation, struct error *err)
{
	SCOPED(strings) tags = { 0 };
	struct error ignored;

	if (!parse_image_or_file(&operand->reference, text, err) || !open_store(operand, invocation, err))
		return false;
	operand->image = image_open(operand->store, operand->name, err);
	if (!operand->image && err->kind == ERROR_MISSING && catalog_guess_tags(operand->store, &tags, &ignored))
		hint_at_tags(&tags, err);
	return operand->image != NULL;
}

bool operand_open_trusted(struct operand *operand, const char *text, const struct strings *key_files,
			  struct invocation *invocation, struct error *err)
{
	SCOPED(public_keys) keys = { 0 };

	if (key_files->count && names_file(text))
		return error_of_kind(err, ERROR_USAGE,
				     "--key is for an image, and %s is a file, which holds no signature", text);
	return public_keys_load(&keys, key_files, err) && operand_open(operand, text, invocation, err) &&
	       trust_check(operand->store, operand->reference.tag, &operand->image->root, &keys, err);
}

char *pin_trusted(const char *text, const struct strings *key_files, struct invocation *invocation, struct error *err)
{
	SCOPED(operand) operand = { 0 };

	if (!key_files->count)
		return string_copy(text);
	if (!operand_open_trusted(&operand, text, key_files, invocation, err))
		return NULL;
	return reference_format(&operand.reference, operand.reference.tag, &operand.image->root.descriptor.digest);
}

struct image *operand_files(struct operand *operand, struct report *report, struct error *err)
{
	struct image *image = operand->image, *ranged;

	if (!image_by_ranges(image, &ranged, err))
		return NULL;
	if (!ranged && manifest_annotation(image->root.json, ANNOTATION_SIBLING_DIGEST))
		report_notice(report,
			      "reading whole layers: to fetch only what is asked for, copy the tag %s%s here too",
			      operand->reference.tag ? operand->reference.tag : "TAG",
			      sibling_suffix_for_message(&image->root));
	return ranged ? ranged : image;
}

json_t *operand_pinned(const struct operand *operand)
{
	AUTO_FREE char *text =
		reference_format(&operand->reference, operand->reference.tag, &operand->image->root.descriptor.digest);

	return json_of_name(text);
}

json_t *operand_digest(const struct operand *operand)
{
	return operand->reference.is_file ? json_null()
					  : json_string(digest_format(&operand->image->root.descriptor.digest).text);
}

void operand_release(struct operand *operand)
{
	if (operand->image)
		image_close(operand->image);
	if (operand->store)
		store_close(operand->store);
	reference_release(&operand->reference);
	free(operand->name);
}
