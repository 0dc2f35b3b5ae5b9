#include <string.h>
#include <unistd.h>

#include "databake/cache/cache.h"
#include "databake/io/file.h"
#include "databake/io/rewrite.h"
#include "databake/k8s/attach.h"
#include "databake/markup/markup_edit.h"
#include "databake/tree/path.h"
#include "k8s_dataset.h"

#define TRAINER_IMAGE "docker.io/pytorch/pytorch:latest"

struct attach_options {
	char *file, *name, *mount_path, *sub_path, *pull_secret, *databake_image, *trainer_image;
	struct strings containers, keys;
	bool in_place, native, lazy, csi, writable, replace;
	int trainer_version;
	uint64_t cache_size;
};

static bool check_path(const char *text, struct error *err)
{
	AUTO_FREE char *copy = string_copy(text);

	if (!text_is_utf8(text))
		return error_of_kind(err, ERROR_USAGE, "a manifest cannot hold a path that is not UTF-8");
	if (path_clean(copy, err))
		return true;
	err->kind = ERROR_USAGE;
	return false;
}

static bool check_mount_path(const char *text, struct error *err)
{
	if (*text == '/' && text[strspn(text, "/.")])
		return check_path(text, err);
	return error_of_kind(err, ERROR_USAGE, "\"%s\" is not an absolute path below /, such as " ATTACH_MOUNT_PATH,
			     text);
}

#define FIELD(name) offsetof(struct attach_options, name)
static const char *const trainer_versions[] = { "2.0", "2.1", "2.2", NULL };
static const struct option attach_table[] = {
	{ "file", 'f', OPTION_TEXT, FIELD(file), "FILE",
	  "The job's YAML or JSON, or - for stdin (default: a new PyTorchJob)" },
	{ "in-place", 'i', OPTION_SWITCH, FIELD(in_place), NULL, "Change FILE instead of printing the result" },
	{ "mount-path", 0, OPTION_TEXT, FIELD(mount_path), "DIR",
	  "Where the containers see the dataset (default: " ATTACH_MOUNT_PATH ")", .check = check_mount_path },
	{ "sub-path", 0, OPTION_TEXT, FIELD(sub_path), "PATH",
	  "Mount only this directory of the dataset; / for all of it", .check = check_path },
	{ "name", 0, OPTION_TEXT, FIELD(name), "NAME", "The volume's name (default: " ATTACH_NAME ")",
	  .check = k8s_check_label },
	{ "container", 0, OPTION_LIST, FIELD(containers), "NAME",
	  "Mount it in this container (default: the operator's own, or else all)", .check = k8s_check_label },
	{ "pull-secret", 0, OPTION_TEXT, FIELD(pull_secret), "SECRET", "The Secret with the registry's credentials",
	  .check = k8s_check_name },
	KEY_OPTION(struct attach_options),
	{ "replace", 0, OPTION_SWITCH, FIELD(replace), NULL, "Reuse the volume even if it holds another repository" },
	{ "csi", 0, OPTION_SWITCH, FIELD(csi), NULL,
	  "Fetch on demand through the node driver, as an inline CSI volume" },
	{ "writable", 0, OPTION_SWITCH, FIELD(writable), NULL,
	  "With --csi: let each pod write, to a layer that ends with it" },
	{ "native", 0, OPTION_SWITCH, FIELD(native), NULL, K8S_NATIVE_HELP },
	{ "lazy", 0, OPTION_SWITCH, FIELD(lazy), NULL,
	  "Fetch on demand through a privileged sidecar, where there is no node driver" },
	{ "cache-size", 0, OPTION_SIZE, FIELD(cache_size), "N", "The sidecar's cache on the node (default: 10GiB)",
	  .min = CACHE_SIZE_MIN, .max = 1024 * 1024 * GiB },
	K8S_DATABAKE_IMAGE_OPTION(struct attach_options, databake_image),
	{ "trainer-version", 0, OPTION_CHOICE, FIELD(trainer_version), "V",
	  "Kubeflow Trainer's release, for a TrainJob: 2.0, 2.1, or 2.2 (and later)", .choices = trainer_versions },
	{ "trainer-image", 0, OPTION_TEXT, FIELD(trainer_image), "IMAGE", "The image of the new PyTorchJob",
	  .check = k8s_check_image },
	{ 0 },
};

static bool check_options(const struct attach_options *options, struct error *err)
{
	const char *problem = NULL;

	if (options->in_place && (!options->file || !strcmp(options->file, "-")))
		problem = "-i needs a file to change: name it with -f";
	else if (options->csi + options->lazy + options->native > 1)
		problem = "--csi, --lazy and --native are three ways to mount: give one";
	else if (options->writable && !options->csi)
		problem = "only the node driver's volumes can be --writable: add --csi";
	else if (!options->lazy && (options->cache_size || options->databake_image))
		problem = "--cache-size and --databake-image are for the sidecar: add --lazy";
	else if (options->file && options->trainer_image)
		problem = "--trainer-image is for a new job: leave it out, or -f";
	return !problem || error_of_kind(err, ERROR_USAGE, "%s", problem);
}

static struct attach_request request_of(const struct invocation *invocation, const json_t *result)
{
	const struct attach_options *options = invocation->options;
	const struct common_options *common = &invocation->common;

	return (struct attach_request){
		.reference = json_string_value(json_object_get(result, "reference")),
		.name = options->name,
		.mount_path = options->mount_path,
		.sub_path = options->sub_path,
		.containers = options->containers,
		.replace = options->replace,
		.trainer_version = (enum trainer_version)options->trainer_version,
		.access = { options->pull_secret, common->ca_file, common->plain_http, common->skip_tls_verify },
		.lazy = options->lazy,
		.csi = options->csi,
		.writable = options->writable,
		.databake_image = chosen_databake_image(invocation, options->databake_image),
		.cache_size = options->cache_size,
	};
}

static json_t *attach_to_sample(struct invocation *invocation, const struct attach_request *request, struct buffer *out,
				struct error *err)
{
	const struct attach_options *options = invocation->options;
	AUTO_FREE char *name = k8s_name_after(request->reference, "-train");
	AUTO_JSON json_t *documents =
		json_pack("[o]", k8s_sample_job(name, options->trainer_image ? options->trainer_image : TRAINER_IMAGE,
						request->mount_path ? request->mount_path : ATTACH_MOUNT_PATH));
	json_t *attached = k8s_attach(documents, request, invocation->report, err);

	markup_add_document(out, json_array_get(documents, 0));
	return attached;
}

static void report_attached(struct report *report, const json_t *attached, bool changed)
{
	json_t *object;
	size_t i;

	json_array_foreach(attached, i, object)
	{
		uint64_t pods = (uint64_t)json_integer_value(json_object_get(object, "pods"));

		report_notice(
			report, "%s \"%s\": %s %s pod template%s", json_string_value(json_object_get(object, "kind")),
			json_string_value(json_object_get(object, "name")),
			changed ? "attached to" : "already attached to", text_of_count(pods).text, text_plural(pods));
	}
}

static void clean_paths(struct attach_options *options)
{
	struct error ignored;

	if (options->mount_path)
		path_clean(options->mount_path + 1, &ignored);
	if (options->sub_path)
		path_clean(options->sub_path, &ignored);
}

static bool run_attach(struct invocation *invocation, struct error *err)
{
	struct attach_options *options = invocation->options;
	bool piped = options->file && !strcmp(options->file, "-");
	SCOPED(buffer) before = { 0 };
	SCOPED(buffer) after = { 0 };

	clean_paths(options);
	if (!check_options(options, err) ||
	    (options->file && !(piped ? file_read_stream(STDIN_FILENO, "stdin", &before, MARKUP_FILE_LIMIT, err)
				      : file_read(options->file, &before, MARKUP_FILE_LIMIT, err))))
		return false;
	AUTO_JSON json_t *result = pin_dataset(
		invocation, &(struct dataset_use){ options->native, options->lazy, options->sub_path, options->csi },
		&options->keys, err);

	if (!result)
		return false;
	struct attach_request request = request_of(invocation, result);
	json_t *attached = options->file ? k8s_attach_to_file(piped ? "stdin" : options->file, &before, &request,
							      &after, invocation->report, err)
					 : attach_to_sample(invocation, &request, &after, err);

	if (!attached)
		return false;
	bool changed = before.size != after.size || memcmp(buffer_text(&before), buffer_text(&after), after.size) != 0;

	json_object_set_new(result, "changed", json_boolean(changed));
	json_object_set_new(result, "objects", attached);
	if (options->in_place && changed && !rewrite_file(options->file, &after, 0777, err))
		return false;
	if (options->file)
		report_attached(invocation->report, attached, changed);
	if (!options->in_place)
		print_manifest(invocation, result, &after);
	else if (invocation->common.json)
		print_json(result);
	return true;
}

const struct command command_k8s_attach = {
	.name = "k8s attach",
	.operands = "IMAGE",
	.summary = "Add a dataset to a job's YAML, or print a PyTorchJob that has it",
	.details =
		K8S_IMAGE_HELP "\nThe rest of FILE stays byte for byte. Run it again to update the digest.\n\n"
			       "  databake k8s attach ghcr.io/acme/coco:2017 -f job.yaml | kubectl apply -f -\n"
			       "  databake k8s attach ghcr.io/acme/coco:2017 -f job.yaml -i --csi --pull-secret ghcr",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", attach_table } },
	.options_size = sizeof(struct attach_options),
	.run = run_attach,
};
