/* A TrainJob has no pods of its own: it patches those of a runtime, in a field that each release has renamed. */
#include "attach.h"

/* Trainer's webhook takes only a domain and a path, though its schema takes any text. */
#define MANAGER "io.databake/dataset"

/* Those of Kubeflow's own runtimes that set runLauncherAsNode. */
static const char *const launching_runtimes[] = { "deepspeed-distributed", "mlx-distributed", "mpi-distributed" };

static const struct {
	const char *field, *version;
} shapes[] = {
	[TRAINER_2_0] = { "podSpecOverrides", "2.0" },
	[TRAINER_2_1] = { "podTemplateOverrides", "2.1" },
	[TRAINER_2_2] = { "runtimePatches", "2.2" },
};

/* A TrainJob's list of patches. */
struct patches {
	json_t *entries;
	enum trainer_version version;
};

/*
 * Follows the keys of a NULL-terminated list. With `make` it adds what is absent; NULL if something else is in the way.
 */
static json_t *descend(json_t *value, const char *const *keys, bool make, struct error *err)
{
	for (; value && *keys; keys++) {
		if (make && !field_check_mapping(value, *keys, err))
			return NULL;
		value = make ? k8s_mapping_at(value, *keys) : json_object_get(value, *keys);
	}
	return json_is_object(value) ? value : NULL;
}

/* The part of an entry that patches the pod spec of one replicated job. */
static json_t *spec_of(json_t *entry, enum trainer_version version, const char *job, bool make, struct error *err)
{
	static const char *const to_jobs[] = { "trainingRuntimeSpec", "template", "spec", NULL };
	static const char *const to_pod[] = { "template", "spec", "template", "spec", NULL };

	if (version != TRAINER_2_2 && !field_named(entry, "targetJobs", job))
		return NULL;
	if (version != TRAINER_2_2)
		return descend(entry, version == TRAINER_2_0 ? &to_pod[4] : &to_pod[3], make, err);
	json_t *jobs = descend(entry, to_jobs, make, err);

	if (!jobs || (make && !field_check_list(jobs, "replicatedJobs", err)))
		return NULL;
	if (make && !field_named(jobs, "replicatedJobs", job))
		field_put_named(jobs, "replicatedJobs", json_pack("{s:s}", "name", job));
	return descend(field_named(jobs, "replicatedJobs", job), to_pod, make, err);
}

/* Trainer 2.0 refuses a second entry for a job, so one that is shared has to do. */
static json_t *shared_entry(json_t *entry, const char *job, struct error *err)
{
	if (json_array_size(json_object_get(entry, "targetJobs")) == 2 &&
	    field_named(entry, "targetJobs", TRAINER_NODE) && field_named(entry, "targetJobs", TRAINER_LAUNCHER))
		return entry;
	error_of_kind(err, ERROR_USAGE,
		      "`%s` shares its entry of `podSpecOverrides` with a job that does not train, and Trainer 2.0 "
		      "takes no second one",
		      job);
	error_hint(err, "move `%s` to an entry of its own", job);
	return NULL;
}

/* Before Trainer 2.2, any entry that targets only this job can be extended. From 2.2 on, only the entry with our
 * `manager` can. */
static json_t *entry_to_extend(const struct patches *patches, const char *job, struct error *err)
{
	bool managed = patches->version == TRAINER_2_2;
	json_t *entry;
	size_t i;

	json_array_foreach(patches->entries, i, entry)
	{
		if (managed ? strcmp(field_text(entry, "manager"), MANAGER) != 0
			    : !field_named(entry, "targetJobs", job))
			continue;
		if (managed || json_array_size(json_object_get(entry, "targetJobs")) == 1)
			return entry;
		if (patches->version == TRAINER_2_0)
			return shared_entry(entry, job, err);
	}
	entry = managed ? json_pack("{s:s}", "manager", MANAGER) : json_pack("{s:[{s:s}]}", "targetJobs", "name", job);
	json_array_append_new(patches->entries, entry);
	return entry;
}

/* The patch that has the volume, or else one for it to go into. NULL on failure. */
static json_t *choose_patch(struct attachment *attachment, const struct patches *patches, const char *job)
{
	struct error *err = attachment->err;
	json_t *entry, *patch = NULL;
	size_t i;

	json_array_foreach(patches->entries, i, entry)
	{
		json_t *each = spec_of(entry, patches->version, job, false, err);
		const char *name = pod_check_shape(each, err) ? pod_volume_name(attachment, each) : NULL;

		if (!name)
			return NULL;
		if (field_named(each, "volumes", name))
			patch = each;
	}
	if (patch)
		return patch;
	entry = entry_to_extend(patches, job, err);
	return entry ? spec_of(entry, patches->version, job, true, err) : NULL;
}

/* Returns the patch that has the dataset now; NULL on failure. */
static json_t *patch_job(struct attachment *attachment, const struct patches *patches, const char *job,
			 const json_t *model)
{
	AUTO_JSON json_t *others = json_array();
	const struct pod pod = { .spec = choose_patch(attachment, patches, job),
				 .main_container = TRAINER_NODE,
				 .lacks_pull_secrets = patches->version == TRAINER_2_0,
				 .other_specs = others,
				 .model = model };
	json_t *entry;
	size_t i;

	json_array_foreach(patches->entries, i, entry)
	{
		json_t *each = spec_of(entry, patches->version, job, false, attachment->err);

		if (each != pod.spec)
			json_array_append(others, each);
	}
	return pod.spec && pod_attach(attachment, &pod) ? pod.spec : NULL;
}

/* Whether the launcher trains too. The runtime decides that, but is seldom in the file, so its name and the patches
 * count as well. */
static bool has_launcher(const struct attachment *attachment, const json_t *spec, const struct patches *patches)
{
	const char *runtime = field_text(json_object_get(spec, "runtimeRef"), "name");
	const json_t *known = json_object_get(attachment->runtimes, runtime);

	if (known)
		return json_is_true(known);
	for (size_t i = 0; i < COUNT_OF(launching_runtimes); i++)
		if (text_after(runtime, launching_runtimes[i]))
			return true;
	for (size_t i = 0; i < json_array_size(patches->entries); i++)
		if (spec_of(json_array_get(patches->entries, i), patches->version, TRAINER_LAUNCHER, false,
			    attachment->err))
			return true;
	return false;
}

/* The webhook refuses a container that the job lacks, so those that the request names are for the nodes alone. */
static bool patch_launcher(struct attachment *attachment, const struct patches *patches, const json_t *nodes)
{
	const struct attach_request *given = attachment->request;
	struct attach_request own = *given;
	bool done;

	own.containers = (struct strings){ 0 };
	attachment->request = &own;
	done = patch_job(attachment, patches, TRAINER_LAUNCHER, nodes) != NULL;
	attachment->request = given;
	return done;
}

/* TRAINER_AS_WRITTEN on failure. */
static enum trainer_version choose_version(struct attachment *attachment, const json_t *spec)
{
	enum trainer_version version = attachment->request->trainer_version;

	for (enum trainer_version found = TRAINER_2_0; found <= TRAINER_2_2; found++) {
		if (!json_object_get(spec, shapes[found].field))
			continue;
		if (version && version != found) {
			error_of_kind(attachment->err, ERROR_USAGE, "`%s` is for Trainer %s, and `%s` for %s",
				      shapes[found].field, shapes[found].version, shapes[version].field,
				      shapes[version].version);
			error_hint(attachment->err, "keep only the field that `kubectl explain trainjob.spec` lists");
			return TRAINER_AS_WRITTEN;
		}
		version = found;
	}
	if (version)
		return version;
	attach_warn(attachment,
		    "the TrainJob does not show which Trainer it is for, so it gets `runtimePatches`, which "
		    "needs 2.2 or later: for an older one, give --trainer-version 2.0 or 2.1");
	return TRAINER_2_2;
}

static bool check_request(const struct attach_request *request, enum trainer_version version, struct error *err)
{
	if (request->access.pull_secret && !request->csi && version == TRAINER_2_0) {
		error_of_kind(err, ERROR_USAGE, "`podSpecOverrides` has no place for a pull secret");
		return error_hint(err,
				  "leave out --pull-secret, and put the secret in the imagePullSecrets of the runtime "
				  "or of the pods' service account");
	}
	return true;
}

bool train_job_attach(struct attachment *attachment, json_t *job)
{
	struct error *err = attachment->err;
	json_t *spec = json_object_get(job, "spec");

	if (attachment->request->lazy) {
		error_of_kind(err, ERROR_USAGE,
			      "--lazy needs a sidecar, and a TrainJob cannot add a container to its runtime's pods");
		return error_hint(err,
				  "use --csi, or run this on the TrainingRuntime or ClusterTrainingRuntime, in a file "
				  "of its own");
	}
	if (!json_is_object(spec))
		return error_of_kind(err, ERROR_USAGE, "it has no `spec`");
	enum trainer_version version = choose_version(attachment, spec);

	if (!version || !check_request(attachment->request, version, err) ||
	    !field_check_list(spec, shapes[version].field, err))
		return false;
	const struct patches patches = { k8s_list_at(spec, shapes[version].field), version };
	const json_t *nodes = patch_job(attachment, &patches, TRAINER_NODE, NULL);

	return nodes && (!has_launcher(attachment, spec, &patches) || patch_launcher(attachment, &patches, nodes));
}
