/* Logins by cloud role, to ECR, Artifact Registry and ACR. Any thread may call. */
#pragma once

#include "databake/oci/credentials.h"

enum cloud {
	CLOUD_NONE,
	CLOUD_AWS,
	CLOUD_GOOGLE,
	CLOUD_AZURE,
};
/* Only for hosts that the cloud itself runs. */
enum cloud cloud_of_registry(const char *host);

/* Leaves the credentials empty for another host, or with no role. Only a cancellation fails: the image may be public.
 */
bool cloud_login_find(struct credentials *credentials, const char *host, const struct store_options *options,
		      struct error *err);
