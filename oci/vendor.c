/* The limits that registries publish. docs/registries.md has the same table. */
#include <fnmatch.h>
#include <string.h>

#include "registry.h"

#define GB 1000000000ULL

static const struct {
	const char *hosts[4];
	const char *service; /* as its challenge names it */
	struct vendor vendor;
} vendors[] = {
	{ { "ghcr.io" }, NULL, { .name = "GHCR", .blob_size = 10 * GB, .max_chunk_size = 4 * MiB } },
	{ { "*.dkr.ecr*.amazonaws.com", "*.dkr.ecr*.amazonaws.com.cn", "*.dkr-ecr*.on.aws" },
	  "ecr.amazonaws.com",
	  { .name = "Amazon ECR",
	    .blob_size = 52000 * MiB,
	    .layers = 500,
	    .min_chunk_size = 5 * MiB,
	    .max_chunks = 4200,
	    .repository_hint = "create the repository first, with `aws ecr create-repository`" } },
	{ { "public.ecr.aws" },
	  NULL,
	  { .name = "Amazon ECR Public",
	    .blob_size = 10000 * MiB,
	    .layers = 500,
	    .min_chunk_size = 5 * MiB,
	    .repository_hint = "create the repository first, with `aws ecr-public create-repository`" } },
	{ { "*.pkg.dev", "gcr.io", "*.gcr.io" },
	  NULL,
	  { .name = "Google Artifact Registry",
	    .no_chunks = true,
	    .repository_hint = "the name is HOST/PROJECT/REPOSITORY/IMAGE, and REPOSITORY must exist" } },
	{ { "*.azurecr.io", "*.azurecr.cn", "*.azurecr.us" },
	  NULL,
	  { .name = "Azure Container Registry", .blob_size = 195 * GiB } },
	{ { "quay.io" }, NULL, { .name = "Quay", .blob_size = 20 * GiB } },
	{ { "registry.gitlab.com" },
	  NULL,
	  { .name = "GitLab.com", .layers = 199, .repository_hint = "the name must start with the project's path" } },
	{ { NULL },
	  "container_registry",
	  { .name = "GitLab", .repository_hint = "the name must start with the project's path" } },
	{ { NULL },
	  "harbor-registry",
	  { .name = "Harbor", .repository_hint = "the name must start with a project that exists" } },
	{ { "*.aliyuncs.com" },
	  NULL,
	  { .name = "Alibaba Container Registry",
	    .repository_hint = "the name is HOST/NAMESPACE/REPOSITORY, and NAMESPACE must exist" } },
	{ { "docker.io" }, NULL, { .name = "Docker Hub", .repository_hint = "the name is ACCOUNT/REPOSITORY" } },
};

const struct vendor *vendor_of(const char *host, const struct challenge *challenge)
{
	static const struct vendor unknown = { .name = "the registry" };
	AUTO_FREE char *name = string_copy_n(host, strcspn(host, ":"));

	for (size_t i = 0; i < COUNT_OF(vendors); i++)
		for (const char *const *pattern = vendors[i].hosts; *pattern; pattern++)
			if (fnmatch(*pattern, name, 0) == 0)
				return &vendors[i].vendor;
	for (size_t i = 0; i < COUNT_OF(vendors); i++)
		if (vendors[i].service && challenge->service && strcmp(vendors[i].service, challenge->service) == 0)
			return &vendors[i].vendor;
	return &unknown;
}
