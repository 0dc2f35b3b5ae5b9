#include <string.h>

#include "../../src/k8s/build_private.h"
#include "../../src/k8s/check_private.h"

static void try_as_name(const char *text)
{
	AUTO_FREE char *label = k8s_unique_label(text, text, K8S_LABEL_LIMIT);
	struct error err;

	if (!k8s_check_label(label, &err))
		abort();
	k8s_check_name(text, &err);
	k8s_check_node_label(text, &err);
	k8s_check_quantity(text, &err);
}

/* What kubectl lists of nodes, names, and the search for secrets in what a Job would carry. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	AUTO_FREE char *with_secret = string_format("%s\nhttps://user:password@host/", text);
	SCOPED(node_groups) groups = { 0 };

	if (!holds_secret_url(with_secret))
		abort();
	try_as_name(text);
	is_secret_header(text);
	free(needed_variable(text));
	node_groups_parse(&groups, text, size % 2);
	for (size_t i = 0; i < groups.count; i++)
		if (release_of(groups.items[i].kubelet) > RELEASE(999, 999, 999))
			abort();
	return 0;
}
