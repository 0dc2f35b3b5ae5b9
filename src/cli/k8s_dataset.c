#include "k8s_dataset.h"

#include <stdio.h>

#include "databake/k8s/pod.h"

json_t *pin_dataset(struct invocation *invocation, const struct dataset_use *use, const struct strings *keys,
		    struct error *err)
{
	const char *text = invocation->operands.items[0];
	SCOPED(reference) written = { 0 };
	SCOPED(operand) operand = { 0 };

	if (!parse_image_name(&written, text, err) || !k8s_check_image(text, err))
		return NULL;
	if (written.pinned && !use->sibling && !keys->count)
		return k8s_pinned(&written, written.tag, &written.digest);
	if (!operand_open_trusted(&operand, text, keys, invocation, err))
		return NULL;
	return k8s_pin_image(operand.image, &operand.reference, use, invocation->report, err);
}

const char *chosen_databake_image(const struct invocation *invocation, const char *flag)
{
	const char *image = flag ? flag : environment_get(invocation->environment, "DATABAKE_IMAGE");

	return image && text_is_utf8(image) ? image : NULL;
}

void print_manifest(const struct invocation *invocation, json_t *result, const struct buffer *manifest)
{
	SCOPED(buffer) text = { 0 };
	struct error ignored;

	if (!invocation->common.json) {
		fwrite(manifest->data, 1, manifest->size, stdout);
		return;
	}
	buffer_add(&text, manifest->data, manifest->size);
	text_decode_file(&text, &ignored);
	json_object_set_new(result, "manifest", json_string(text.data));
	print_json(result);
}
