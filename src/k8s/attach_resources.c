/*
 * What a sidecar asks of the node. A pod that was admitted without it should be admitted with it, and keep its class of
 * service. A quota refuses a container without limits, and Kueue a resource that the job's queue does not cover.
 */
#include "attach.h"

#define DISK "ephemeral-storage"

static const struct {
	const char *name, *request, *limit, *guaranteed;
} defaults[] = { { "cpu", "100m", "2", "1" }, { "memory", "128Mi", "1Gi", "1Gi" } };

/* `bound` is "requests" or "limits". */
static const char *amount_of(const json_t *container, const char *bound, const char *resource)
{
	return field_text(json_object_get(json_object_get(container, "resources"), bound), resource);
}

/* Millicores or bytes, as one amount has many spellings. 0 if it is none. */
static uint64_t number_of(const char *amount)
{
	bool millis = text_ends_with(amount, "m");
	AUTO_FREE char *digits = string_copy_n(amount, strlen(amount) - millis);
	AUTO_FREE char *thousands = string_format("%sK", amount);
	uint64_t number;

	if (text_to_size(millis ? digits : thousands, &number))
		return number;
	return text_to_size(amount, &number) ? number * 1000 : 0;
}

static bool is_guaranteed(const json_t *container)
{
	for (size_t i = 0; i < COUNT_OF(defaults); i++) {
		const char *request = amount_of(container, "requests", defaults[i].name);
		const char *limit = amount_of(container, "limits", defaults[i].name);

		if (!*limit || (*request && number_of(request) != number_of(limit)))
			return false;
	}
	return true;
}

/* Of a pod's containers but for the sidecar. */
struct neighbours {
	bool guaranteed, request_disk, limit_disk;
};

static struct neighbours neighbours_of(const json_t *spec, const json_t *sidecar)
{
	static const char *const lists[] = { "containers", "initContainers" };
	struct neighbours found = { .guaranteed = true };
	json_t *container;
	size_t j;

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		json_array_foreach(json_object_get(spec, lists[i]), j, container)
		{
			if (container == sidecar)
				continue;
			found.guaranteed &= is_guaranteed(container);
			found.request_disk |= *amount_of(container, "requests", DISK) != '\0';
			found.limit_disk |= *amount_of(container, "limits", DISK) != '\0';
		}
	}
	return found;
}

static json_t *amounts_at(json_t *sidecar, const char *bound)
{
	return k8s_mapping_at(k8s_mapping_at(sidecar, "resources"), bound);
}

static void set_defaults(json_t *sidecar, bool guaranteed)
{
	for (size_t i = 0; i < COUNT_OF(defaults); i++) {
		const char *name = defaults[i].name;

		field_set_text(amounts_at(sidecar, "requests"), name,
			       guaranteed ? defaults[i].guaranteed : defaults[i].request);
		field_set_text(amounts_at(sidecar, "limits"), name,
			       guaranteed ? defaults[i].guaranteed : defaults[i].limit);
	}
}

void sidecar_set_resources(const json_t *spec, json_t *sidecar, json_t *disk)
{
	struct neighbours neighbours = neighbours_of(spec, sidecar);

	/* Containers share the resources that a pod names for itself, and may not ask for more. */
	if (!json_object_get(sidecar, "resources") && !json_object_size(json_object_get(spec, "resources")))
		set_defaults(sidecar, neighbours.guaranteed);
	if (!disk)
		return;
	/* The kubelet counts the cache against the sum of the containers' limits, where there are any. */
	bool limited = neighbours.limit_disk || *amount_of(sidecar, "limits", DISK);

	if (limited || neighbours.request_disk || *amount_of(sidecar, "requests", DISK))
		json_object_set(amounts_at(sidecar, "requests"), DISK, disk);
	if (limited)
		json_object_set(amounts_at(sidecar, "limits"), DISK, disk);
}
