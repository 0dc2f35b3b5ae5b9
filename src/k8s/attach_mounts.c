/* The dataset's mounts in the containers of one pod. */
#include "attach.h"

#include "databake/tree/path.h"

/* A new array of the containers and init containers, less the volume's own sidecar. */
static json_t *containers_of(const json_t *spec, const char *name)
{
	const json_t *sidecar = sidecar_of(spec, name);
	json_t *all = json_array(), *container;
	size_t i;

	json_array_extend(all, json_object_get(spec, "containers"));
	json_array_foreach(json_object_get(spec, "initContainers"), i, container)
	{
		if (container != sidecar)
			json_array_append(all, container);
	}
	return all;
}

static char *clean_copy(const char *path)
{
	char *copy = string_copy(path);
	struct error ignored;

	path_clean(copy, &ignored);
	return copy;
}

static bool same_path(const char *a, const char *b)
{
	AUTO_FREE char *clean_a = clean_copy(a);
	AUTO_FREE char *clean_b = clean_copy(b);

	return !strcmp(clean_a, clean_b);
}

/* The container's mount of the volume at `path`, if that is given; or else its only one; or else NULL. */
static json_t *find_mount(const json_t *container, const char *name, const char *path)
{
	json_t *mount, *last = NULL;
	size_t i, count = 0;

	json_array_foreach(json_object_get(container, "volumeMounts"), i, mount)
	{
		if (strcmp(field_text(mount, "name"), name) != 0)
			continue;
		if (path && same_path(field_text(mount, "mountPath"), path))
			return mount;
		last = mount;
		count++;
	}
	return count == 1 ? last : NULL;
}

bool mounts_use_path(const json_t *spec, const char *name, const char *path)
{
	AUTO_JSON json_t *containers = containers_of(spec, name);
	json_t *container;
	size_t i;

	json_array_foreach(containers, i, container)
	{
		if (same_path(field_text(find_mount(container, name, path), "mountPath"), path))
			return true;
	}
	return false;
}

/* The part of a mount's subPath that lies in the dataset. */
static const char *path_in_dataset(const char *sub_path, bool lazy)
{
	const char *inner = lazy ? path_strip(sub_path, 1) : sub_path;

	return inner ? inner : "";
}

void mounts_copy_paths(const json_t *spec, struct attach_request *request)
{
	AUTO_JSON json_t *containers = containers_of(spec, request->name);
	const json_t *mount = NULL;

	for (size_t i = 0; !mount && i < json_array_size(containers); i++)
		mount = find_mount(json_array_get(containers, i), request->name, request->mount_path);
	if (!*field_text(mount, "mountPath"))
		return;
	if (!request->mount_path)
		request->mount_path = field_text(mount, "mountPath");
	if (!request->sub_path)
		request->sub_path = path_in_dataset(field_text(mount, "subPath"), sidecar_of(spec, request->name));
}

static json_t *find_container(const json_t *spec, const char *name)
{
	json_t *container = field_named(spec, "containers", name);

	return container ? container : field_named(spec, "initContainers", name);
}

bool mounts_are_wanted(const struct attachment *attachment, const struct pod *pod)
{
	const struct strings *names = &attachment->request->containers;

	for (size_t i = 0; i < names->count; i++)
		if (find_container(pod->spec, names->items[i]))
			return true;
	return !names->count || !pod->template;
}

/* A patch lists only the containers that it changes. */
static void choose(const struct pod *pod, const char *name, json_t *chosen)
{
	if (!pod->template && !find_container(pod->spec, name))
		field_put_named(pod->spec, "containers", json_pack("{s:s}", "name", name));
	json_array_append(chosen, find_container(pod->spec, name));
}

/* A new array: the containers named, or else those with the mount, or else the operator's own, or else all. */
static json_t *choose_containers(struct attachment *attachment, const struct pod *pod, const char *name)
{
	const struct strings *names = &attachment->request->containers;
	AUTO_JSON json_t *all = containers_of(pod->spec, name);
	json_t *chosen = json_array(), *container;
	size_t i;

	for (i = 0; i < names->count; i++) {
		const char *wanted = names->items[i];

		if (pod->template && find_container(pod->spec, wanted) == sidecar_of(pod->spec, name))
			continue;
		choose(pod, wanted, chosen);
		if (find_container(pod->spec, wanted) && !strings_contain(&attachment->containers_found, wanted))
			strings_add(&attachment->containers_found, wanted);
	}
	if (names->count)
		return chosen;
	json_array_foreach(all, i, container)
	{
		if (field_named(container, "volumeMounts", name))
			json_array_append(chosen, container);
	}
	if (!json_array_size(chosen) && pod->first_is_main)
		json_array_append(chosen, json_array_get(all, 0));
	if (!json_array_size(chosen) && pod->main_container)
		choose(pod, pod->main_container, chosen);
	if (!json_array_size(chosen))
		json_array_extend(chosen, json_object_get(pod->spec, "containers"));
	return chosen;
}

/* The runtime cannot make a mount point inside a read-only volume, and one that exists would hide data. */
static bool check_path(const json_t *container, const json_t *own, const char *path, struct error *err)
{
	static const char *const lists[][2] = { { "volumeMounts", "mountPath" }, { "volumeDevices", "devicePath" } };
	AUTO_FREE char *ours = clean_copy(path);
	json_t *mount;
	size_t j;

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		json_array_foreach(json_object_get(container, lists[i][0]), j, mount)
		{
			const char *written = field_text(mount, lists[i][1]);
			AUTO_FREE char *theirs = clean_copy(written);
			bool inside = path_is_beneath(theirs, ours);

			if (mount == own || (!inside && strcmp(theirs, ours) != 0))
				continue;
			error_set(err, "container \"%s\" already mounts the volume \"%s\" at %s%s%s",
				  field_text(container, "name"), field_text(mount, "name"), written,
				  inside ? ", inside " : "", inside ? path : "");
			return error_hint(err, "choose another directory with --mount-path");
		}
	}
	return true;
}

static bool check_new_path(const struct pod *pod, const json_t *container, const json_t *own, const char *path,
			   struct error *err)
{
	json_t *spec;
	size_t i;

	json_array_foreach(pod->other_specs, i, spec)
	{
		if (!check_path(find_container(spec, field_text(container, "name")), NULL, path, err))
			return false;
	}
	return check_path(container, own, path, err);
}

static void set_sub_path(json_t *mount, const char *key, const char *path, bool lazy)
{
	AUTO_FREE char *full = path_join(lazy ? SIDECAR_DIR : "", path);

	field_set_text(mount, key, full);
}

/* Keeps a mount on the same files when its volume changes between an image and a sidecar's directory. */
static void convert_mount(json_t *mount, bool lazy)
{
	const char *key = *field_text(mount, "subPathExpr") ? "subPathExpr" : "subPath", *path = field_text(mount, key);

	set_sub_path(mount, key, path_in_dataset(path, !lazy), lazy);
	field_set_text(mount, "mountPropagation", lazy ? "HostToContainer" : "");
	/* The API server refuses it beside a propagation. The sidecar's mount is read-only by itself. */
	if (lazy)
		json_object_del(mount, "recursiveReadOnly");
}

static void set_writable(json_t *mount, bool writable)
{
	if (writable) {
		json_object_del(mount, "readOnly");
		json_object_del(mount, "recursiveReadOnly");
	} else if (!json_is_true(json_object_get(mount, "readOnly"))) {
		json_object_set_new(mount, "readOnly", json_true());
	}
}

static void convert_mounts(const struct pod *pod, const char *name, const struct attach_request *request)
{
	AUTO_JSON json_t *containers = containers_of(pod->spec, name);
	bool was_lazy = sidecar_of(pod->spec, name);
	bool was_writable = csi_is_writable(field_named(pod->spec, "volumes", name));
	json_t *container, *mount;
	size_t i, j;

	json_array_foreach(containers, i, container)
	{
		json_array_foreach(json_object_get(container, "volumeMounts"), j, mount)
		{
			if (strcmp(field_text(mount, "name"), name) != 0)
				continue;
			if (was_lazy != request->lazy || was_writable != request->writable)
				set_writable(mount, request->writable);
			if (was_lazy != request->lazy)
				convert_mount(mount, request->lazy);
		}
	}
}

static bool put_mount(struct attachment *attachment, const struct pod *pod, json_t *container, const char *name)
{
	const struct attach_request *request = attachment->request;
	const char *path = request->mount_path ? request->mount_path : ATTACH_MOUNT_PATH;
	json_t *mount = find_mount(container, name, request->mount_path);
	bool moves = !mount || (request->mount_path && !same_path(field_text(mount, "mountPath"), path));

	if (!mount && !request->mount_path && field_named(container, "volumeMounts", name)) {
		if (!request->sub_path)
			return true;
		error_of_kind(attachment->err, ERROR_USAGE, "container \"%s\" mounts \"%s\" more than once",
			      field_text(container, "name"), name);
		return error_hint(attachment->err, "say with --mount-path which mount --sub-path is for");
	}
	if (moves && !check_new_path(pod, container, mount, path, attachment->err))
		return false;
	if (!mount) {
		mount = json_pack("{s:s, s:s}", "name", name, "mountPath", path);
		set_writable(mount, request->writable);
		json_array_append_new(k8s_list_at(container, "volumeMounts"), mount);
		convert_mount(mount, request->lazy);
	}
	if (moves)
		field_set_text(mount, "mountPath", path);
	/* One container may be kept from writing to a writable volume. */
	if (!request->writable)
		set_writable(mount, false);
	if (request->sub_path) {
		json_object_del(mount, "subPathExpr");
		set_sub_path(mount, "subPath", request->sub_path, request->lazy);
	}
	return true;
}

bool mounts_attach(struct attachment *attachment, const struct pod *pod, const char *name)
{
	AUTO_JSON json_t *chosen = choose_containers(attachment, pod, name);
	json_t *container;
	size_t i;

	convert_mounts(pod, name, attachment->request);
	json_array_foreach(chosen, i, container)
	{
		if (!put_mount(attachment, pod, container, name))
			return false;
	}
	return true;
}
