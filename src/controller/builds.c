/* A build is a Job of shards, which the controller or the CronJob makes, and then a Job that assembles them. */
#include <string.h>

#include "databake/base/text.h"
#include "pass.h"

static json_int_t build_number(const struct pass *pass)
{
	return number_at(pass->status, "build.number");
}

static const json_t *find_job(const struct pass *pass, const char *name)
{
	return json_object_get(pass->family->objects[KIND_JOB], name);
}

static char *assemble_name(const struct pass *pass)
{
	return child_name(pass->parent.dataset, "-%" JSON_INTEGER_FORMAT "-assemble", build_number(pass));
}

/* A later Job has a greater mark. Its name alone would not do, as a user can make a Job from the CronJob. */
static char *mark_of(const json_t *job)
{
	return string_format("%s %s", text_at(job, "metadata.creationTimestamp"), text_at(job, "metadata.name"));
}

/* `job` is the one that the CronJob has made for it, or NULL. */
static void record_build(struct pass *pass, const json_t *job)
{
	const char *scheduled = job ? text_at(job, "metadata.name") : NULL;
	AUTO_FREE char *last = job ? mark_of(job) : string_copy(text_at(pass->status, "build.lastScheduled"));
	json_int_t number = build_number(pass) + 1;
	AUTO_FREE char *own = child_name(pass->parent.dataset, "-%" JSON_INTEGER_FORMAT "-shards", number);

	json_object_set_new(pass->status, "build",
			    json_pack("{s:I, s:s, s:s, s:s, s:s*}", "number", number, "request", pass->parent.request,
				      "job", scheduled ? scheduled : own, "state", STATE_RUNNING, "lastScheduled",
				      *last ? last : NULL));
}

static void end_build(struct pass *pass, const char *failure)
{
	json_object_update_new(
		json_object_get(pass->status, "build"),
		json_pack("{s:s, s:s*}", "state", failure ? STATE_FAILED : STATE_SUCCEEDED, "failure", failure));
}

/* The watch of pods may lag behind that of Jobs. `*words` stays NULL if the pods are gone. */
static bool read_last_words(struct pass *pass, const json_t *job, bool succeeded, char **words, struct error *err)
{
	AUTO_FREE char *query =
		string_format("?labelSelector=batch.kubernetes.io/controller-uid=%s", text_at(job, "metadata.uid"));
	AUTO_FREE char *path = api_path(KIND_POD, text_at(job, "metadata.namespace"), query);
	AUTO_JSON json_t *list = api_call(pass->api, "GET", path, NULL, err);
	AUTO_JSON json_t *pods = json_object();
	const json_t *items = json_object_get(list, "items");

	for (size_t i = 0; i < json_array_size(items); i++)
		json_object_set(pods, text_at(json_array_get(items, i), "metadata.name"), json_array_get(items, i));
	*words = pods_last_words(pods, job, succeeded);
	return list != NULL;
}

static bool note_failure(struct pass *pass, const json_t *job, struct error *err)
{
	AUTO_FREE char *words = NULL, *fallback = string_format("Job %s has failed, and its pods are gone",
								text_at(job, "metadata.name"));

	if (!read_last_words(pass, job, false, &words, err))
		return false;
	end_build(pass, words ? words : fallback);
	return true;
}

static bool note_success(struct pass *pass, const json_t *job, struct error *err)
{
	AUTO_FREE char *words = NULL;

	if (!read_last_words(pass, job, true, &words, err))
		return false;
	/* Assembling again gives the same image. */
	if (!words)
		return pass_delete(pass, KIND_JOB, job, err);
	AUTO_JSON json_t *result = json_loads(words, 0, NULL);
	json_int_t bytes = number_at(result, "bytes");

	end_build(pass, k8s_check_image(text_at(result, "reference"), &(struct error){ 0 })
				? NULL
				: "the Job that assembles has named no image");
	if (pass_has_state(pass, STATE_SUCCEEDED))
		json_object_update_new(pass->status,
				       json_pack("{s:s, s:s, s:I, s:I, s:s, s:s}", "reference",
						 text_at(result, "reference"), "digest", text_at(result, "digest"),
						 "files", number_at(result, "files"), "bytes", bytes, "size",
						 text_of_size((uint64_t)bytes).text, "lastBuildTime",
						 text_at(job, "status.completionTime")));
	return true;
}

static bool follow_build(struct pass *pass, struct error *err)
{
	AUTO_FREE char *name = assemble_name(pass);
	const json_t *shards = find_job(pass, text_at(pass->status, "build.job")), *assemble = find_job(pass, name);
	const json_t *job = assemble ? assemble : shards;
	json_t *pods = pass->family->objects[KIND_POD];

	if (!job)
		return pass_create(
			pass, KIND_JOB,
			child_shards(&pass->parent, text_at(pass->status, "build.job"), build_number(pass), err), err);
	if (k8s_field(job, "metadata.deletionTimestamp"))
		return true;
	if (job_is(job, "Failed"))
		return note_failure(pass, job, err);
	if (job_is(job, "Complete"))
		return assemble ? note_success(pass, job, err)
				: pass_create(pass, KIND_JOB,
					      child_assemble(&pass->parent, text_at(job, "metadata.uid"),
							     build_number(pass), err),
					      err);
	AUTO_FREE char *words = pods_last_words(pods, job, false);

	pass->waiting = words ? string_format("an attempt has failed: %s", words) : pods_obstacle(pods, job);
	return true;
}

/* The latest of the CronJob's Jobs, if no build has taken it yet. */
static const json_t *find_scheduled(const struct pass *pass)
{
	AUTO_FREE char *latest = string_copy(text_at(pass->status, "build.lastScheduled"));
	const json_t *found = NULL;
	const char *name;
	json_t *job;

	json_object_foreach(pass->family->objects[KIND_JOB], name, job)
	{
		AUTO_FREE char *mark = mark_of(job);

		if (*child_annotation(job, NUMBER_ANNOTATION) || k8s_field(job, "metadata.deletionTimestamp") ||
		    strcmp(child_annotation(job, REQUEST_ANNOTATION), pass->parent.request) != 0 ||
		    strcmp(mark, latest) <= 0)
			continue;
		free(latest);
		latest = TAKE(mark);
		found = job;
	}
	return found;
}

static bool delete_other_jobs(struct pass *pass, struct error *err)
{
	AUTO_FREE char *assemble = assemble_name(pass);
	const char *name;
	json_t *job;

	json_object_foreach(pass->family->objects[KIND_JOB], name, job)
	{
		/* A later number shows that our view of the Dataset lags. */
		if (!strcmp(name, assemble) || !strcmp(name, text_at(pass->status, "build.job")) ||
		    strtoll(child_annotation(job, NUMBER_ANNOTATION), NULL, 10) > build_number(pass))
			continue;
		if (!pass_delete(pass, KIND_JOB, job, err))
			return false;
	}
	return true;
}

bool builds_advance(struct pass *pass, struct error *err)
{
	if (strcmp(text_at(pass->status, "build.request"), pass->parent.request) != 0) {
		record_build(pass, NULL);
		return true;
	}
	if (pass_has_state(pass, STATE_RUNNING))
		return delete_other_jobs(pass, err) && follow_build(pass, err);
	const json_t *scheduled = find_scheduled(pass);

	if (scheduled)
		record_build(pass, scheduled);
	return scheduled || delete_other_jobs(pass, err);
}
