/*
 * `databake mount --lazy` as a native sidecar. It mounts on a directory inside an emptyDir, not on the emptyDir itself:
 * the kubelet would count the dataset as the pod's disk use, and a dead mount there would keep the sidecar from
 * restarting.
 */
#include "attach.h"

#define SIDECAR_SUFFIX "-mount"
#define CACHE_SUFFIX "-cache"
#define SHARED_DIR "/mnt/dataset"
#define MOUNT_DIR SHARED_DIR "/" SIDECAR_DIR
#define CACHE_DIR "/var/cache/databake"
#define CACHE_FLAG "--cache-size="
#define REFERENCE_ARGUMENT 1
#define STARTUP_SECONDS 600
/* Istio does not send this group's traffic to its proxy, which may start only after the sidecar is ready. */
#define ISTIO_PROXY_GROUP 1337

json_t *sidecar_of(const json_t *spec, const char *name)
{
	AUTO_FREE char *own = string_format("%s" SIDECAR_SUFFIX, name);
	json_t *container = field_named(spec, "initContainers", own);
	const char *command = markup_text_of(json_array_get(json_object_get(container, "args"), 0));
	bool shares = json_object_get(field_named(spec, "volumes", name), "emptyDir");

	return command && !strcmp(command, "mount") && *sidecar_reference(container) && shares ? container : NULL;
}

const char *sidecar_reference(const json_t *sidecar)
{
	const char *text = markup_text_of(json_array_get(json_object_get(sidecar, "args"), REFERENCE_ARGUMENT));

	return text ? text : "";
}

const char *sidecar_secret(const json_t *spec, const char *name)
{
	AUTO_FREE char *credentials = string_format("%s" K8S_CREDENTIALS_SUFFIX, name);

	if (!field_named(sidecar_of(spec, name), "volumeMounts", credentials))
		return "";
	return field_text(json_object_get(field_named(spec, "volumes", credentials), "secret"), "secretName");
}

/* The kubelet evicts a pod that passes its limit, so the limit leaves space for what the filesystem rounds up. */
static json_t *disk_for_cache(uint64_t size)
{
	return json_sprintf("%lluMi", (size + size / 10) / MiB + 64);
}

static json_t *new_container(const char *name, const char *reference)
{
	json_t *container =
		json_pack("{s:s+, s:s, s:s, s:[sssss]}", "name", name, SIDECAR_SUFFIX, "image", K8S_DEFAULT_IMAGE,
			  "restartPolicy", "Always", "args", "mount", reference, MOUNT_DIR, "--lazy", "--foreground");

	json_array_append_new(json_object_get(container, "args"), json_string("--cache-dir=" CACHE_DIR));
	/* Only a privileged container may pass a mount to the others. The pod may have asked for another user. */
	json_object_set_new(container, "securityContext",
			    json_pack("{s:b, s:i, s:i, s:b}", "privileged", true, "runAsUser", 0, "runAsGroup",
				      ISTIO_PROXY_GROUP, "runAsNonRoot", false));
	json_object_set_new(container, "startupProbe",
			    json_pack("{s:{s:[ssss]}, s:i, s:i, s:i}", "exec", "command", "databake", "mount",
				      "--check", MOUNT_DIR, "periodSeconds", 1, "timeoutSeconds", 10,
				      "failureThreshold", STARTUP_SECONDS));
	json_object_set_new(container, "volumeMounts",
			    json_pack("[{s:s, s:s, s:s}]", "name", name, "mountPath", SHARED_DIR, "mountPropagation",
				      "Bidirectional"));
	return container;
}

static void add_cache(json_t *parts, json_t *container, const char *name, uint64_t size)
{
	AUTO_FREE char *volume = string_format("%s" CACHE_SUFFIX, name);

	k8s_add_volume(parts, container, volume, CACHE_DIR, false, "emptyDir",
		       json_pack("{s:o}", "sizeLimit", disk_for_cache(size)));
	json_array_append_new(k8s_list_at(container, "args"),
			      json_sprintf(CACHE_FLAG "%llu", (unsigned long long)size));
}

/* Fills `parts`, a pod's template, and `container` with what the request asks for. */
static bool add_requested(struct attachment *attachment, const struct pod *pod, const char *name, json_t *parts,
			  json_t *container)
{
	const struct attach_request *request = attachment->request;
	struct k8s_access access = request->access;
	AUTO_FREE char *credentials = string_format("%s" K8S_CREDENTIALS_SUFFIX, name);

	if (request->cache_size || !sidecar_of(pod->spec, name))
		add_cache(parts, container, name, request->cache_size ? request->cache_size : ATTACH_CACHE_SIZE);
	if (!access.pull_secret && !field_named(sidecar_of(pod->spec, name), "volumeMounts", credentials))
		access.pull_secret = pod_only_secret(attachment, pod);
	if (!k8s_add_registry_access(parts, container, name, &access, attachment->err))
		return false;
	/* The kubelet lets a pod's pull secret be absent, so the sidecar does too. */
	if (!request->access.pull_secret)
		json_object_set_new(
			json_object_get(field_named(json_object_get(parts, "spec"), "volumes", credentials), "secret"),
			"optional", json_true());
	return true;
}

static void put_flag(json_t *arguments, json_t *flag)
{
	const char *text = json_string_value(flag);
	size_t length = strcspn(text, "=") + 1, i;
	json_t *argument;

	json_array_foreach(arguments, i, argument)
	{
		if (json_is_string(argument) && !strncmp(json_string_value(argument), text, length)) {
			json_array_set(arguments, i, flag);
			return;
		}
	}
	json_array_append(arguments, flag);
}

static void put_all_named(json_t *into, const json_t *from, const char *key)
{
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(from, key), i, item)
	{
		field_put_named(into, key, json_incref(item));
	}
}

/* What the user has added to a sidecar, such as flags and limits, stays. */
static void merge(const struct pod *pod, json_t *sidecar, const json_t *parts, const json_t *container)
{
	json_t *annotations = json_object_get(json_object_get(parts, "metadata"), "annotations"), *flag;
	size_t i;

	json_array_foreach(json_object_get(container, "args"), i, flag)
	{
		put_flag(json_object_get(sidecar, "args"), flag);
	}
	put_all_named(sidecar, container, "env");
	put_all_named(sidecar, container, "volumeMounts");
	put_all_named(pod->spec, json_object_get(parts, "spec"), "volumes");
	if (annotations)
		json_object_update(k8s_mapping_at(k8s_mapping_at(pod->template, "metadata"), "annotations"),
				   annotations);
}

/* Doing without TLS was chosen for one registry. Another's credentials must not travel that way. */
static void forget_insecure_flags(json_t *sidecar, const struct reference *next)
{
	json_t *arguments = json_object_get(sidecar, "args");
	SCOPED(reference) held = { 0 };

	if (!reference_parse(&held, sidecar_reference(sidecar), &(struct error){ 0 }) || !held.host ||
	    !strcmp(held.host, next->host))
		return;
	for (size_t i = json_array_size(arguments); i-- > 0;) {
		const char *flag = markup_text_of(json_array_get(arguments, i));

		if (flag && (text_after(flag, "--plain-http") || text_after(flag, "--skip-tls-verify")))
			json_array_remove(arguments, i);
	}
}

static bool name_clash(const char *what, const char *name, struct error *err)
{
	error_set(err, "the sidecar needs a %s named \"%s\", and there is one already", what, name);
	return error_hint(err, "choose another name with --name");
}

static bool check_names_free(const struct pod *pod, const char *name, const json_t *parts, struct error *err)
{
	AUTO_FREE char *own = string_format("%s" SIDECAR_SUFFIX, name);
	const json_t *sidecar = sidecar_of(pod->spec, name);
	json_t *volume;
	size_t i;

	if (!k8s_check_label(own, err))
		return error_wrap(err, "name the sidecar");
	if (!sidecar && (field_named(pod->spec, "containers", own) || field_named(pod->spec, "initContainers", own)))
		return name_clash("container", own, err);
	json_array_foreach(json_object_get(json_object_get(parts, "spec"), "volumes"), i, volume)
	{
		const char *its_name = field_text(volume, "name");

		if (field_named(pod->spec, "volumes", its_name) && !field_named(sidecar, "volumeMounts", its_name))
			return name_clash("volume", its_name, err);
	}
	return field_check_list(sidecar, "env", err) && field_check_mapping(pod->template, "metadata", err) &&
	       field_check_mapping(json_object_get(pod->template, "metadata"), "annotations", err);
}

bool sidecar_put(struct attachment *attachment, const struct pod *pod, const char *name)
{
	const struct attach_request *request = attachment->request;
	AUTO_JSON json_t *parts = json_object();
	AUTO_JSON json_t *container = json_object();
	AUTO_FREE char *cache = string_format("%s" CACHE_SUFFIX, name);
	json_t *sidecar = sidecar_of(pod->spec, name);

	if (!add_requested(attachment, pod, name, parts, container) ||
	    !check_names_free(pod, name, parts, attachment->err))
		return false;
	if (!sidecar) {
		/* First, so that the other init containers can read the data, and so that it stops last. */
		sidecar = new_container(name, request->reference);
		json_array_insert_new(k8s_list_at(pod->spec, "initContainers"), 0, sidecar);
		field_put_named(pod->spec, "volumes", json_pack("{s:s, s:{}}", "name", name, "emptyDir"));
	}
	forget_insecure_flags(sidecar, &attachment->reference);
	json_array_set_new(json_object_get(sidecar, "args"), REFERENCE_ARGUMENT, json_string(request->reference));
	if (request->databake_image)
		field_set_text(sidecar, "image", request->databake_image);
	else if (!strcmp(field_text(sidecar, "image"), K8S_DEFAULT_IMAGE))
		attach_warn(attachment, K8S_DEFAULT_IMAGE_WARNING);
	merge(pod, sidecar, parts, container);

	json_t *disk = json_object_get(
		json_object_get(field_named(json_object_get(parts, "spec"), "volumes", cache), "emptyDir"),
		"sizeLimit");

	sidecar_set_resources(pod->spec, sidecar, disk);
	return true;
}

static bool is_mounted(const json_t *spec, const char *key, const char *volume)
{
	json_t *container;
	size_t i;

	json_array_foreach(json_object_get(spec, key), i, container)
	{
		if (field_named(container, "volumeMounts", volume))
			return true;
	}
	return false;
}

void sidecar_remove(const struct pod *pod, const char *name)
{
	static const char *const suffixes[] = { CACHE_SUFFIX, K8S_CREDENTIALS_SUFFIX, K8S_CA_SUFFIX };
	AUTO_FREE char *own = string_format("%s" SIDECAR_SUFFIX, name);
	AUTO_FREE char *annotation = string_format(K8S_CA_ANNOTATION "%s", name);
	AUTO_JSON json_t *sidecar = json_incref(field_named(pod->spec, "initContainers", own));
	json_t *metadata = json_object_get(pod->template, "metadata");
	size_t before = json_object_size(metadata);

	field_remove_named(pod->spec, "initContainers", own);
	for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
		AUTO_FREE char *volume = string_format("%s%s", name, suffixes[i]);

		if (field_named(sidecar, "volumeMounts", volume) && !is_mounted(pod->spec, "containers", volume) &&
		    !is_mounted(pod->spec, "initContainers", volume))
			field_remove_named(pod->spec, "volumes", volume);
	}
	field_remove_inner(metadata, "annotations", annotation);
	if (before && !json_object_size(metadata))
		json_object_del(pod->template, "metadata");
}
