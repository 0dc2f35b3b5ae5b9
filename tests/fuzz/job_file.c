#include <string.h>

#include "databake/k8s/attach.h"
#include "databake/oci/manifest.h"

#define REFERENCE "localhost/coco:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

static bool attach(const struct buffer *in, bool lazy, struct buffer *out)
{
	struct attach_request request = { .reference = REFERENCE, .lazy = lazy, .access.pull_secret = "login" };
	struct error err;
	AUTO_JSON json_t *attached = k8s_attach_to_file("job.yaml", in, &request, out, NULL, &err);

	return attached;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) input = { 0 };
	SCOPED(buffer) once = { 0 };
	SCOPED(buffer) twice = { 0 };
	SCOPED(buffer) switched = { 0 };
	bool lazy = size % 2;

	buffer_add(&input, data, size);
	if (!attach(&input, lazy, &once))
		return 0;
	/* What it has written, it reads, and has no more to do. */
	if (!attach(&once, lazy, &twice) || once.size != twice.size ||
	    memcmp(buffer_text(&once), buffer_text(&twice), once.size) != 0)
		abort();
	attach(&once, !lazy, &switched);
	return 0;
}
