/* The dataset's volume in one pod. Nothing marks it as ours: it is known by the repository that it names. */
#include "attach.h"

#include "databake/layer/sibling.h"

enum likeness {
	OTHER_REPOSITORY,
	SAME_REPOSITORY,
	SAME_TAG,
};

/* What the volume of that name holds; "" if it is absent or no image. */
static const char *reference_in(const json_t *spec, const json_t *volume)
{
	const json_t *image = json_object_get(volume, "image");

	if (k8s_is_driver_volume(volume))
		return csi_reference(volume);
	return image ? field_text(image, "reference") : sidecar_reference(sidecar_of(spec, field_text(volume, "name")));
}

static enum likeness likeness_of(const struct attachment *attachment, const char *text)
{
	const struct reference *ours = &attachment->reference;
	SCOPED(reference) theirs = { 0 };
	struct error ignored;

	if (!reference_parse(&theirs, text, &ignored) || theirs.layout || !reference_same_store(ours, &theirs))
		return OTHER_REPOSITORY;
	if (!ours->tag || !theirs.tag)
		return SAME_REPOSITORY;
	AUTO_FREE char *our_stem = sibling_stem(ours->tag);
	AUTO_FREE char *their_stem = sibling_stem(theirs.tag);

	return strcmp(our_stem ? our_stem : ours->tag, their_stem ? their_stem : theirs.tag) ? SAME_REPOSITORY
											     : SAME_TAG;
}

const char *pod_volume_name(struct attachment *attachment, const json_t *spec)
{
	const struct attach_request *request = attachment->request;
	const char *name = ATTACH_NAME, *rival = NULL;
	unsigned best = 0;
	json_t *volume;
	size_t i;

	if (request->name)
		return request->name;
	json_array_foreach(json_object_get(spec, "volumes"), i, volume)
	{
		const char *its_name = field_text(volume, "name");
		enum likeness likeness = likeness_of(attachment, reference_in(spec, volume));
		bool in_place = request->mount_path && mounts_use_path(spec, its_name, request->mount_path);
		unsigned score = likeness + 2 * in_place;

		/* Another tag for another path is a second dataset, not a new version of this one. */
		if (likeness == OTHER_REPOSITORY || (likeness == SAME_REPOSITORY && request->mount_path && !in_place) ||
		    score < best)
			continue;
		rival = score == best ? name : NULL;
		name = its_name;
		best = score;
	}
	if (!rival && (best || request->replace || !field_named(spec, "volumes", name)))
		return name;
	if (rival) {
		error_of_kind(attachment->err, ERROR_USAGE, "the volumes \"%s\" and \"%s\" both hold this repository",
			      rival, name);
		error_hint(attachment->err, "say which to update with --name");
	} else if (likeness_of(attachment, reference_in(spec, field_named(spec, "volumes", name))) !=
		   OTHER_REPOSITORY) {
		error_set(attachment->err, "the volume \"%s\" holds another tag of this repository, at another path",
			  name);
		error_hint(attachment->err, "to move and update it, give --name %s; to have both, another name", name);
	} else {
		return name;
	}
	return NULL;
}

bool pod_holds_dataset(struct attachment *attachment, const json_t *spec)
{
	const char *name = pod_check_shape(spec, attachment->err) ? pod_volume_name(attachment, spec) : NULL;

	return name &&
	       likeness_of(attachment, reference_in(spec, field_named(spec, "volumes", name))) != OTHER_REPOSITORY;
}

bool pod_check_shape(const json_t *spec, struct error *err)
{
	static const char *const lists[] = { "containers", "initContainers", "volumes", "imagePullSecrets" };
	json_t *item;
	size_t j;

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		if (!field_check_list(spec, lists[i], err))
			return false;
		json_array_foreach(json_object_get(spec, lists[i]), j, item)
		{
			if (!field_check_list(item, "volumeMounts", err))
				return error_wrap(err, "container \"%s\"", field_text(item, "name"));
		}
	}
	return true;
}

static bool is_image(const json_t *volume)
{
	return json_object_get(volume, "image") || k8s_is_driver_volume(volume);
}

static bool is_taken_elsewhere(const struct pod *pod, const char *name)
{
	json_t *item;
	size_t i;

	json_array_foreach(pod->claims, i, item)
	{
		if (!strcmp(field_text(json_object_get(item, "metadata"), "name"), name))
			return true;
	}
	json_array_foreach(pod->other_specs, i, item)
	{
		if (field_named(item, "volumes", name) && !is_image(field_named(item, "volumes", name)))
			return true;
	}
	return false;
}

static bool check_name(struct attachment *attachment, const struct pod *pod, const char *name)
{
	const json_t *volume = field_named(pod->spec, "volumes", name);
	const char *held = reference_in(pod->spec, volume);

	if (is_taken_elsewhere(pod, name) || (volume && !*held && !is_image(volume))) {
		error_set(attachment->err, "there is already a volume named \"%s\", and it is no dataset", name);
		return error_hint(attachment->err, "choose another name with --name");
	}
	if (!*held || attachment->request->replace || likeness_of(attachment, held) != OTHER_REPOSITORY)
		return true;
	error_set(attachment->err, "the volume \"%s\" already holds another image, %s", name, held);
	return error_hint(attachment->err, "to have both, give --name and --mount-path; to swap them, --replace");
}

static void put_image_volume(const struct pod *pod, const char *name, const char *reference)
{
	json_t *image = json_object_get(field_named(pod->spec, "volumes", name), "image");

	if (json_is_object(image))
		field_set_text(image, "reference", reference);
	else
		field_put_named(pod->spec, "volumes",
				json_pack("{s:s, s:{s:s, s:s}}", "name", name, "image", "reference", reference,
					  "pullPolicy", "IfNotPresent"));
}

const char *pod_only_secret(struct attachment *attachment, const struct pod *pod)
{
	const json_t *secrets = json_object_get(pod->spec, "imagePullSecrets");
	const char *first = field_text(json_array_get(secrets, 0), "name");

	if (json_array_size(secrets) <= 1)
		return *first ? first : NULL;
	attach_warn(
		attachment,
		"the pod has several pull secrets and the %s gets none: if the dataset needs credentials, name their "
		"secret with --pull-secret",
		attachment->request->csi ? "node driver" : "sidecar");
	return NULL;
}

/* The secret that the volume would lose by changing its kind, or NULL. The caller frees it. */
static char *secret_to_carry(const struct attach_request *request, const json_t *spec, const char *name)
{
	const char *of_driver = request->csi ? "" : csi_secret(field_named(spec, "volumes", name));
	const char *of_sidecar = request->lazy ? "" : sidecar_secret(spec, name);

	return *of_driver ? string_copy(of_driver) : *of_sidecar ? string_copy(of_sidecar) : NULL;
}

/* The flags that choose a volume's kind are not remembered, and one is easily forgotten. */
static void warn_of_losses(struct attachment *attachment, const json_t *spec, const char *name)
{
	const struct attach_request *request = attachment->request;
	const json_t *volume = field_named(spec, "volumes", name);

	if (!request->lazy && !request->csi && (sidecar_of(spec, name) || k8s_is_driver_volume(volume)))
		attach_warn(attachment, "\"%s\" is now an image volume, pulled whole: %s", name,
			    sidecar_of(spec, name) ? "--lazy would keep its sidecar"
						   : "--csi would keep it with the node driver");
	if (csi_is_writable(volume) && !request->writable)
		attach_warn(attachment, "\"%s\" is now read-only: --csi --writable would keep it writable", name);
}

static bool put_volume(struct attachment *attachment, const struct pod *pod, const char *name)
{
	const struct attach_request *request = attachment->request;
	const char *secret = request->access.pull_secret;

	warn_of_losses(attachment, pod->spec, name);
	if (!request->lazy && sidecar_of(pod->spec, name))
		sidecar_remove(pod, name);
	if (request->csi)
		csi_put(attachment, pod, name);
	else if (!request->lazy)
		put_image_volume(pod, name, request->reference);
	else if (!sidecar_put(attachment, pod, name))
		return false;
	if (!secret || field_named(pod->spec, "imagePullSecrets", secret))
		return true;
	if (!pod->lacks_pull_secrets)
		field_put_named(pod->spec, "imagePullSecrets", json_pack("{s:s}", "name", secret));
	else if (!request->csi)
		attach_warn(attachment, "the job has no place for the pull secret \"%s\" now: put it in its runtime",
			    secret);
	return true;
}

static bool put_dataset(struct attachment *attachment, const struct pod *pod)
{
	const struct attach_request *given = attachment->request;
	struct attach_request own = *given;

	if (!pod_check_shape(pod->spec, attachment->err))
		return false;
	if (pod->template && !json_array_size(json_object_get(pod->spec, "containers")))
		return error_of_kind(attachment->err, ERROR_USAGE, "the pod has no containers");
	AUTO_FREE char *name = string_copy(pod_volume_name(attachment, pod->spec));

	if (!name)
		return false;
	const char *held = reference_in(pod->spec, field_named(pod->spec, "volumes", name));
	AUTO_FREE char *carried = secret_to_carry(given, pod->spec, name);

	if (!mounts_are_wanted(attachment, pod) && likeness_of(attachment, held) == OTHER_REPOSITORY) {
		attachment->left_out++;
		return true;
	}
	if (!own.access.pull_secret)
		own.access.pull_secret = carried;
	attachment->request = &own;
	bool done = check_name(attachment, pod, name) && mounts_attach(attachment, pod, name) &&
		    put_volume(attachment, pod, name);

	attachment->request = given;
	attachment->pods++;
	return done;
}

/* A replica that was added since the last run must see the same files at the same place as the others. */
bool pod_attach(struct attachment *attachment, const struct pod *pod)
{
	const struct attach_request *given = attachment->request;
	struct attach_request imitation = *given;
	bool done;

	if (!pod->model || given->replace || pod_holds_dataset(attachment, pod->spec))
		return put_dataset(attachment, pod);
	if (!(imitation.name = pod_volume_name(attachment, pod->model)))
		return false;
	mounts_copy_paths(pod->model, &imitation);
	const char *secret = csi_secret(field_named(pod->model, "volumes", imitation.name));

	if (given->csi && !given->access.pull_secret && *secret)
		imitation.access.pull_secret = secret;
	attachment->request = &imitation;
	done = put_dataset(attachment, pod);
	attachment->request = given;
	return done;
}
