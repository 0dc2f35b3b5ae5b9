/* The calls of the kubelet: those of the Container Storage Interface, and the registration. Any thread may call. */
#pragma once

#include "databake/node/node.h"
#include "databake/oci/reference.h"
#include "grpc.h"

/* All of it is borrowed. Only the first two fields are set for an unpublish. */
struct volume_request {
	const char *id;
	const char *target; /* beneath the kubelet's directory */
	bool read_only;
	json_t *attributes; /* as the pod has written them, unchecked */
	const char *pod;    /* NAMESPACE/NAME */
	const char *secret; /* the text of its pull secret; may be NULL */
	bool has_other_secret;
};

typedef bool volume_call(void *context, const struct volume_request *request, struct error *err);

/* The context of csi_methods. */
struct csi_service {
	const char *node_name, *kubelet_dir;
	const char *endpoint; /* the socket's path */
	const struct event_log *log;
	volume_call *publish, *unpublish;
	void *context;
};

extern const struct grpc_method csi_methods[];

/* What a volume's attributes ask for. Starts zeroed. */
struct volume_options {
	struct reference image;
	const char *prefetch; /* "" leaves it to the mounter */
	bool writable;
};
/* Failures are ERROR_USAGE. The options borrow from the request. */
bool volume_options_parse(struct volume_options *options, const struct volume_request *request, bool allow_writable,
			  struct error *err);
void volume_options_release(struct volume_options *options);
