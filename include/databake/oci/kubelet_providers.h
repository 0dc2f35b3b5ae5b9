/*
 * The kubelet's credential providers are programs that give a node's own logins to registries. This module reads their
 * CredentialProviderConfig, runs those that match an image, and keeps each answer for as long as the provider allows.
 * Any thread may call, and a slow provider holds up only its own caller.
 */
#pragma once

#include "databake/base/environment.h"
#include "databake/base/report.h"
#include "databake/oci/reference.h"

/* What these point at outlives the providers. */
struct kubelet_provider_options {
	const char *config; /* a file, or a directory of .json, .yaml and .yml files */
	const char *dir;    /* of the programs */
	const char *root;   /* may be NULL. Both paths lie in it, and the programs run with it as their root */
	const struct environment *environment; /* that the programs get, beneath their own `env` */
	struct report *report;
	double timeout; /* for one run; 0: a minute, as the kubelet has it */
};

/* An absent config is ERROR_MISSING. */
struct kubelet_providers *kubelet_providers_open(const struct kubelet_provider_options *options, struct error *err);
void kubelet_providers_close(struct kubelet_providers *providers);
DEFINE_AUTO(kubelet_providers, kubelet_providers_close)

/*
 * Sets *config to the text of a Docker config that holds one login, for the image's registry alone, or to NULL when no
 * provider has one. The caller frees it, and asks again after *seconds (which may be NULL). This fails only if there is
 * no login and a provider has failed. The error may quote what that program complained of, so it is not for tenants.
 */
bool kubelet_providers_get(struct kubelet_providers *providers, const struct reference *image, char **config,
			   double *seconds, struct error *err);
