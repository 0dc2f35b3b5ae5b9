#include <string.h>

#include "databake/oci/deletion.h"
#include "registry.h"

static bool send_delete(struct call *call, struct store *store, const char *name, struct error *err)
{
	AUTO(http_response) *response = NULL;

	if (call_begin(call, (struct registry *)store, "DELETE", err, "manifests/%s", name))
		response = call_run(call, NULL, 0, err);
	return response != NULL;
}

static bool is_switched_off(const struct call *call)
{
	return call->status == 405 || call->status == 501 || strcmp(call->code, "UNSUPPORTED") == 0;
}

static bool explain_refusal(const struct call *call, struct error *err)
{
	const char *host = call->registry->store.reference.host;

	if (is_switched_off(call)) {
		err->kind = ERROR_FAILED;
		error_wrap(err, "%s does not allow deletion", host);
		return error_hint(err,
				  "turn deletion on (in Distribution, REGISTRY_STORAGE_DELETE_ENABLED=true), or use "
				  "the registry's own console, as GHCR and Docker Hub demand");
	}
	if (call->status == 401 || call->status == 403) {
		error_wrap(err, "%s does not allow deletion with these credentials", host);
		return error_hint(err,
				  "run `databake login %s` as a user who may delete; the right to push is often not "
				  "enough",
				  host);
	}
	if (call->status == 409 || call->status == 412)
		error_hint(err, "a rule of the registry may protect it, such as one for immutable tags");
	return false;
}

bool registry_check_delete(struct store *store, struct error *err)
{
	/* No manifest is empty, so none has this digest. */
	struct digest absent = digest_of("", 0);
	SCOPED(call) call = { 0 };

	if (send_delete(&call, store, digest_format(&absent).text, err))
		return true;
	if (is_switched_off(&call) || call.status == 401 || call.status == 403)
		return explain_refusal(&call, err);
	return call.status >= 400 && !http_status_is_transient(call.status);
}

bool registry_delete_manifest(struct store *store, const struct digest *digest, struct error *err)
{
	SCOPED(call) call = { 0 };

	return send_delete(&call, store, digest_format(digest).text, err) || call.status == 404 ||
	       (call.status && explain_refusal(&call, err));
}

bool registry_delete_tag(struct store *store, const char *tag, atomic_bool *is_supported, struct error *err)
{
	SCOPED(call) call = { 0 };

	if (!*is_supported || send_delete(&call, store, tag, err))
		return true;
	/* The specification has 400 and 405 for this. The tag was seen just now, so a 404 means the same. */
	if (call.status != 400 && call.status != 404 && !is_switched_off(&call))
		return call.status && explain_refusal(&call, err);
	*is_supported = false;
	return true;
}
