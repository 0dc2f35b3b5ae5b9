/* kubectl knows the user's clusters, credentials and authentication plugins, so every question goes through it. */
#include <string.h>

#include "check_private.h"
#include "databake/base/text.h"
#include "databake/io/child.h"

#define TIMEOUT_SECONDS 60
#define ANSWER_LIMIT (64 * MiB)

static void add_flag(struct strings *command, const char *name, const char *value)
{
	if (value)
		LIST_PUSH(command, string_format("--%s=%s", name, value));
}

static struct child *start(const struct cluster_check *state, const char *const *arguments, struct error *err)
{
	const struct child_options options = { "kubectl", TIMEOUT_SECONDS, .environment = state->options->environment };
	SCOPED(strings) command = { 0 };
	SCOPED(buffer) shown = { 0 };
	struct child *child;

	strings_add(&command, "kubectl");
	add_flag(&command, "kubeconfig", state->options->kubeconfig);
	add_flag(&command, "context", state->options->context);
	add_flag(&command, "namespace", state->options->namespace);
	for (; *arguments; arguments++)
		strings_add(&command, *arguments);
	for (size_t i = 0; i < command.count; i++)
		buffer_format(&shown, "%s%s", i ? " " : "", command.items[i]);
	report_detail(state->report, "%s", buffer_text(&shown));
	strings_add(&command, NULL);
	child = child_start((const char *const *)command.items, &options, err);
	if (!child && err->kind == ERROR_MISSING)
		error_hint(err, "install kubectl, or put it on PATH");
	return child;
}

/* kubectl may log several attempts before it states the cause. */
static bool shorten_error(struct error *err)
{
	static const char *const openings[] = { "Error from server", "error: ", "The connection to the server",
						"Unable to connect" };

	for (size_t i = 0; err->kind == ERROR_FAILED && i < COUNT_OF(openings); i++) {
		const char *cause = strstr(err->message, openings[i]);

		if (cause)
			return error_set(err, "%s", cause);
	}
	return false;
}

bool kubectl_run(const struct cluster_check *state, const char *const *arguments, const json_t *input,
		 struct buffer *output, struct error *err)
{
	AUTO(child) *child = start(state, arguments, err);
	AUTO_FREE char *text = input ? json_dumps(input, JSON_COMPACT) : NULL;
	char piece[16 * KiB];
	ssize_t got;

	if (!child)
		return false;
	if (text)
		return (child_write(child, text, strlen(text), err) && child_collect(child, output, err)) ||
		       shorten_error(err);
	/* Schemas and lists of nodes are longer than child_collect() takes. */
	while ((got = child_read(child, piece, sizeof(piece), err)) > 0) {
		buffer_add(output, piece, (size_t)got);
		if (output->size > ANSWER_LIMIT)
			return error_set(err, "kubectl wrote more than %s", text_of_size(ANSWER_LIMIT).text);
	}
	return got == 0 || shorten_error(err);
}

json_t *kubectl_json(const struct cluster_check *state, const char *const *arguments, const json_t *input,
		     struct error *err)
{
	SCOPED(buffer) output = { 0 };
	json_error_t problem;
	json_t *answer;

	if (!kubectl_run(state, arguments, input, &output, err))
		return NULL;
	/* A kubelet's figures may not fit a signed integer. */
	answer = json_loadb(buffer_text(&output), output.size, JSON_DECODE_INT_AS_REAL, &problem);
	if (!answer)
		error_set(err, "kubectl's answer is not JSON: %s", problem.text);
	return answer;
}

json_t *kubectl_raw(const struct cluster_check *state, const char *path, struct error *err)
{
	return kubectl_json(state, (const char *[]){ "get", "--raw", path, NULL }, NULL, err);
}
