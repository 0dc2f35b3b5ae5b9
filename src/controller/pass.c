#include "pass.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "databake/base/json_name.h"
#include "databake/base/text.h"

#define REBUILD_ANNOTATION DATASET_GROUP "/rebuild"
#define REQUEST_DIGITS 16

/* What the status says of a Dataset. The reason is also that of its event. */
struct verdict {
	const char *phase, *reason;
	char *message;
	bool is_ready, is_warning;
};

static void verdict_release(struct verdict *verdict)
{
	free(verdict->message);
}

static json_t *only_member(json_t *mapping)
{
	return json_object_iter_value(json_object_iter(mapping));
}

bool pass_has_state(const struct pass *pass, const char *state)
{
	return !strcmp(text_at(pass->status, "build.state"), state);
}

static json_t *call_on(const struct pass *pass, const char *method, enum kind kind, const char *name, const char *rest,
		       const json_t *body, struct error *err)
{
	AUTO_FREE char *end = string_format("%s%s%s", *name ? "/" : "", name, rest);
	AUTO_FREE char *path = api_path(kind, text_at(pass->parent.dataset, "metadata.namespace"), end);

	return api_call(pass->api, method, path, body, err);
}

bool pass_create(struct pass *pass, enum kind kind, json_t *object, struct error *err)
{
	AUTO_JSON json_t *owned = object;
	AUTO_JSON json_t *made = owned ? call_on(pass, "POST", kind, "", "", owned, err) : NULL;

	if (made && kind < WATCHED_KINDS)
		mirror_note(pass->mirror, kind, made, NULL);
	return made || (owned && err->errnum == EEXIST);
}

bool pass_delete(struct pass *pass, enum kind kind, const json_t *object, struct error *err)
{
	if (!object || k8s_field(object, "metadata.deletionTimestamp"))
		return true;
	AUTO_JSON json_t *options = json_pack("{s:s, s:{s:s}}", "propagationPolicy", "Background", "preconditions",
					      "uid", text_at(object, "metadata.uid"));
	AUTO_JSON json_t *reply = call_on(pass, "DELETE", kind, text_at(object, "metadata.name"), "", options, err);

	return reply || err->kind == ERROR_MISSING || err->errnum == EEXIST;
}

/* Takes `object`, which is NULL if *err is set. It writes only what differs from the last time. */
static bool apply(struct pass *pass, enum kind kind, json_t *object, struct error *err)
{
	AUTO_JSON json_t *wanted = object;
	const char *name = text_at(wanted, "metadata.name");
	const json_t *known = json_object_get(pass->family->objects[kind], name);

	if (!wanted ||
	    !strcmp(child_annotation(known, APPLIED_ANNOTATION), child_annotation(wanted, APPLIED_ANNOTATION)))
		return wanted != NULL;
	AUTO_JSON json_t *made = call_on(pass, "PATCH", kind, name, "?fieldManager=databake&force=true", wanted, err);

	if (made)
		mirror_note(pass->mirror, kind, made, pass->family);
	return made != NULL;
}

/* The schedule rests while a build runs. A time that it misses then is made up for once. */
static bool keep_schedule(struct pass *pass, bool is_valid, struct error *err)
{
	if (!is_valid || !pass->parent.spec->schedule)
		return pass_delete(pass, KIND_CRON_JOB, only_member(pass->family->objects[KIND_CRON_JOB]), err);
	return apply(pass, KIND_CRON_JOB, child_cron_job(&pass->parent, pass_has_state(pass, STATE_RUNNING), err), err);
}

static bool keep_preload(struct pass *pass, struct error *err)
{
	const char *reference = text_at(pass->status, "reference");

	if (!pass->parent.spec->preloads || !*reference)
		return pass_delete(pass, KIND_DAEMON_SET, only_member(pass->family->objects[KIND_DAEMON_SET]), err);
	return apply(pass, KIND_DAEMON_SET, child_preload(&pass->parent, reference), err);
}

static struct verdict judge_preload(const struct pass *pass)
{
	const json_t *set = only_member(pass->family->objects[KIND_DAEMON_SET]);
	json_t *pods = pass->family->objects[KIND_POD];
	json_int_t nodes = number_at(set, "status.desiredNumberScheduled"),
		   ready = number_at(set, "status.numberReady");

	if (!set || number_at(set, "status.observedGeneration") < number_at(set, "metadata.generation") ||
	    number_at(set, "status.updatedNumberScheduled") < nodes)
		return (struct verdict){ "Preloading", "Preloading",
					 string_copy("the nodes are starting to fetch it") };
	if (!nodes)
		return (struct verdict){ "Preloading", "NoNodes", string_copy("no node matches preload.nodeSelector"),
					 .is_warning = true };
	if (ready >= nodes)
		return (struct verdict){ .is_ready = true };
	char *words = pods_last_words(pods, set, false);

	if (words)
		return (struct verdict){ "Failed", "PreloadFailed", words, .is_warning = true };
	words = pods_obstacle(pods, set);
	return (struct verdict){ "Preloading", "Preloading",
				 words ? words
				       : string_format("%" JSON_INTEGER_FORMAT " of %" JSON_INTEGER_FORMAT
						       " nodes have it",
						       ready, nodes) };
}

static const json_t *ready_condition(const json_t *status)
{
	return json_array_get(json_object_get(status, "conditions"), 0);
}

static struct verdict judge(const struct pass *pass)
{
	const char *job = text_at(pass->status, "build.job");

	if (pass_has_state(pass, STATE_FAILED))
		return (struct verdict){ "Failed", "BuildFailed", string_copy(text_at(pass->status, "build.failure")),
					 .is_warning = true };
	const char *last = strchr(text_at(pass->status, "build.lastScheduled"), ' ');
	bool is_scheduled = last && !strcmp(job, last + 1);

	/* What was ready stays so through a scheduled build, as nobody has asked for anything else. */
	if (pass_has_state(pass, STATE_RUNNING))
		return (struct verdict){
			"Building", "Building",
			string_format("Job %s%s%s", job, pass->waiting ? ": " : " is building it",
				      pass->waiting ? pass->waiting : ""),
			.is_ready = is_scheduled && !strcmp(text_at(ready_condition(pass->status), "status"), "True")
		};
	struct verdict preload =
		pass->parent.spec->preloads ? judge_preload(pass) : (struct verdict){ .is_ready = true };

	return preload.is_ready
		       ? (struct verdict){ "Ready", "Built", string_copy(text_at(pass->status, "reference")), true }
		       : preload;
}

static struct verdict judge_error(const char *reason, const struct error *err)
{
	return (struct verdict){ "Failed", reason,
				 string_format("%s%s%s", err->message, *err->hint ? "; hint: " : "", err->hint),
				 .is_warning = true };
}

static void set_verdict(struct pass *pass, const struct verdict *verdict)
{
	const json_t *before = ready_condition(pass->status);
	const char *is_ready = verdict->is_ready ? "True" : "False";
	json_int_t generation = number_at(pass->parent.dataset, "metadata.generation");
	char now[sizeof("2000-01-01T00:00:00Z")];
	struct tm parts;

	strftime(now, sizeof(now), "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &parts));
	json_object_update_new(
		pass->status,
		json_pack("{s:s, s:I, s:[{s:s, s:s, s:s, s:o, s:s, s:I}]}", "phase", verdict->phase,
			  "observedGeneration", generation, "conditions", "type", "Ready", "status", is_ready, "reason",
			  verdict->reason, "message", json_of_name(verdict->message), "lastTransitionTime",
			  strcmp(text_at(before, "status"), is_ready) ? now : text_at(before, "lastTransitionTime"),
			  "observedGeneration", generation));
}

/* The event goes first. If the status is then lost, the next pass makes the same event, which is recorded once. */
static void announce(struct pass *pass, const struct verdict *verdict)
{
	const json_t *dataset = pass->parent.dataset, *before = json_object_get(dataset, "status");
	const char *message = text_at(ready_condition(pass->status), "message");
	struct error err;

	if (number_at(before, "build.number") == number_at(pass->status, "build.number") &&
	    !strcmp(text_at(ready_condition(before), "reason"), verdict->reason) &&
	    (!verdict->is_warning || !strcmp(text_at(ready_condition(before), "message"), message)))
		return;
	AUTO_FREE char *identity =
		string_format("%" JSON_INTEGER_FORMAT " %s", number_at(pass->status, "build.number"), message);

	event_say(pass->log, verdict->is_warning ? REPORT_WARNING : REPORT_NOTICE, verdict->reason, "%s", message);
	if (!pass_create(pass, KIND_EVENT,
			 child_event(dataset, identity, verdict->is_warning, verdict->reason, message), &err))
		event_error(pass->log, "event-failed", &err);
}

/* After a conflict, the watch brings the newer Dataset, and with it another pass. */
static bool write_status(struct pass *pass, const struct verdict *verdict, struct error *err)
{
	const json_t *dataset = pass->parent.dataset;

	set_verdict(pass, verdict);
	if (json_equal(pass->status, json_object_get(dataset, "status")))
		return true;
	announce(pass, verdict);
	AUTO_JSON json_t *wanted = json_copy((json_t *)dataset);

	json_object_set(wanted, "status", pass->status);
	AUTO_JSON json_t *written =
		call_on(pass, "PUT", KIND_DATASET, text_at(dataset, "metadata.name"), "/status", wanted, err);

	if (written)
		mirror_note(pass->mirror, KIND_DATASET, written, NULL);
	return written || err->errnum == EEXIST || err->kind == ERROR_MISSING;
}

/* Where and when it is needed changes nothing in the image. */
static char *hash_request(const json_t *dataset)
{
	AUTO_JSON json_t *spec = json_copy(json_object_get(dataset, "spec"));

	json_object_del(spec, "schedule");
	json_object_del(spec, "preload");
	json_object_set_new(spec, REBUILD_ANNOTATION, json_string(child_annotation(dataset, REBUILD_ANNOTATION)));
	AUTO_FREE char *text = json_dumps(spec, JSON_COMPACT | JSON_SORT_KEYS);
	struct digest hash = digest_of(text ? text : "", text ? strlen(text) : 0);
	char hex[REQUEST_DIGITS + 1];

	text_to_hex(hex, hash.bytes, REQUEST_DIGITS / 2);
	return string_copy(hex);
}

static bool check_spec(struct pass *pass, struct error *err)
{
	AUTO_JSON json_t *trial = spec_read(pass->parent.spec, json_object_get(pass->parent.dataset, "spec"), err)
					  ? child_shards(&pass->parent, "trial", 0, err)
					  : NULL;

	return trial != NULL;
}

static bool advance(struct pass *pass, struct error *err)
{
	SCOPED(verdict) verdict = { 0 };
	bool ok;

	if (!check_spec(pass, err)) {
		verdict = judge_error("InvalidSpec", err);
		return keep_schedule(pass, false, err) && write_status(pass, &verdict, err);
	}
	ok = builds_advance(pass, err) && keep_schedule(pass, true, err) && keep_preload(pass, err);
	if (!ok && (err->kind == ERROR_TRANSIENT || err->kind == ERROR_CANCELLED))
		return false;
	/* A quota or a policy may give way later. What the API server calls invalid stays so. */
	verdict = ok ? judge(pass) : judge_error(err->errnum == EINVAL ? "InvalidSpec" : "Refused", err);
	ok = ok || err->errnum == EINVAL;
	return write_status(pass, &verdict, err) && ok;
}

bool pass_run(const struct api *api, struct mirror *mirror, struct event_log *log, struct family *family,
	      struct error *err)
{
	const json_t *dataset = only_member(family->objects[KIND_DATASET]);

	if (!dataset || k8s_field(dataset, "metadata.deletionTimestamp"))
		return true;
	const json_t *status = json_object_get(dataset, "status");
	AUTO_FREE char *request = hash_request(dataset);
	SCOPED(event_log) own_log = { 0 };
	SCOPED(spec) spec = { 0 };
	struct pass pass = { api,
			     mirror,
			     &own_log,
			     family,
			     { api->options, dataset, &spec, request },
			     status ? json_deep_copy(status) : json_object() };

	event_log_derive(&own_log, log,
			 json_pack("{s:s, s:s}", "namespace", text_at(dataset, "metadata.namespace"), "dataset",
				   text_at(dataset, "metadata.name")));
	bool ok = advance(&pass, err);

	if (!ok && err->kind != ERROR_CANCELLED)
		event_error(&own_log, "pass-failed", err);
	json_decref(pass.status);
	free(pass.waiting);
	return ok;
}
