#include <string.h>

#include "databake/k8s/attach.h"
#include "databake/oci/manifest.h"

#define REFERENCE "localhost/coco:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

static bool attach(const struct buffer *in, size_t way, struct buffer *out)
{
	struct attach_request request = { .reference = REFERENCE, .access.pull_secret = "login" };
	struct error err;

	request.lazy = way % 4 == 1;
	request.csi = way % 4 >= 2;
	request.writable = way % 4 == 3;
	AUTO_JSON json_t *attached = k8s_attach_to_file("job.yaml", in, &request, out, NULL, &err);

	return attached;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) input = { 0 };
	SCOPED(buffer) once = { 0 };
	SCOPED(buffer) twice = { 0 };
	SCOPED(buffer) switched = { 0 };

	buffer_add(&input, data, size);
	if (!attach(&input, size, &once))
		return 0;
	/* What it has written, it reads, and has no more to do. */
	if (!attach(&once, size, &twice) || once.size != twice.size ||
	    memcmp(buffer_text(&once), buffer_text(&twice), once.size) != 0)
		abort();
	attach(&once, size / 4, &switched);
	return 0;
}
