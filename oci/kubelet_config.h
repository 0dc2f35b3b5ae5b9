/* This module reads the kubelet's CredentialProviderConfig. Any thread may call. */
#pragma once

#include "databake/base/buffer.h"

struct kubelet_provider {
	char *name, *api_version;
	struct strings patterns, arguments;
	struct strings variables; /* "NAME=value" */
	double cache_seconds;     /* for an answer that does not say */
	bool wants_pod_token;     /* it gives each pod its own login, for a token of its service account */
};

/* Starts zeroed, and is released after a failure too. */
struct kubelet_config {
	struct kubelet_provider *items;
	size_t count, capacity;
};

/* Adds the providers of a file, or of a directory's files in the order of their names. */
bool kubelet_config_read(struct kubelet_config *config, const char *path, struct error *err);
/* The same for a text of YAML or JSON, which `path` names in errors. */
bool kubelet_config_parse(struct kubelet_config *config, const char *path, const struct buffer *text,
			  struct error *err);
void kubelet_config_release(struct kubelet_config *config);

/* A duration as Go writes it, such as "12h", "1m30.5s" or "0". Negative ones are refused. */
bool kubelet_parse_duration(const char *text, double *seconds);
