/* `k8s controller`, which the Helm chart runs, and `k8s crd`. */
#include <stdio.h>
#include <string.h>

#include "databake/controller/controller.h"
#include "databake/k8s/pod.h"
#include "databake/markup/markup_writer.h"
#include "frame.h"
#include "k8s_dataset.h"

#define ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"
#define FIELD(name) offsetof(struct controller_options, name)

static const struct option controller_table[] = {
	K8S_DATABAKE_IMAGE_OPTION(struct controller_options, databake_image),
	{ "registry-ca", 0, OPTION_TEXT, FIELD(registry_ca), "FILE",
	  "Certificate authorities for the build Jobs to trust" },
	{ "plain-http-host", 0, OPTION_LIST, FIELD(plain_http_hosts), "HOST", "A registry that has no TLS" },
	{ "server", 0, OPTION_TEXT, FIELD(server), "URL", "The API server (default: that of this pod)" },
	{ "token-file", 0, OPTION_TEXT, FIELD(token_file), "FILE", "The token for it (default: that of this pod)" },
	{ 0 },
};

static bool find_server(struct controller_options *options, const struct environment *environment, struct error *err)
{
	const char *host = environment_get(environment, "KUBERNETES_SERVICE_HOST");
	const char *port = environment_get(environment, "KUBERNETES_SERVICE_PORT");

	if (!host || !port) {
		error_of_kind(err, ERROR_USAGE, "this is not a pod, so the API server is not known");
		return error_hint(err, "install the Helm chart, or give --server, --token-file and --ca-file");
	}
	options->server = string_format(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
	return true;
}

static bool run_controller(struct invocation *invocation, struct error *err)
{
	struct controller_options *options = invocation->options;
	const struct common_options *common = &invocation->common;
	const char *ca_file = common->ca_file || options->server ? common->ca_file : ACCOUNT_DIR "/ca.crt";
	struct event_log log;

	if (!options->server && !find_server(options, invocation->environment, err))
		return false;
	if (!options->token_file)
		options->token_file = string_copy(ACCOUNT_DIR "/token");
	if (!options->databake_image &&
	    !(options->databake_image = string_copy(chosen_databake_image(invocation, NULL))))
		return error_of_kind(err, ERROR_USAGE, "--databake-image is missing");
	console_start_event_log(invocation, &log);
	AUTO(http_client) *http = http_client_open(
		&(struct http_options){ ca_file, common->skip_tls_verify, &log.report, invocation->environment }, err);

	return http && controller_run(options, http, &log, err);
}

static bool run_crd(struct invocation *invocation, struct error *err)
{
	AUTO_JSON json_t *definition = controller_definition();
	AUTO_JSON json_t *result = json_object();
	SCOPED(buffer) text = { 0 };

	(void)err;
	markup_add_document(&text, definition);
	print_manifest(invocation, result, &text);
	return true;
}

const struct command command_k8s_controller = {
	.name = "k8s controller",
	.operands = "",
	.summary = "Build and preload the cluster's Dataset objects",
	.details = "The Helm chart runs this. It logs one line of JSON for each event.",
	.groups = { { "Options", controller_table } },
	.options_size = sizeof(struct controller_options),
	.run = run_controller,
};

const struct command command_k8s_crd = {
	.name = "k8s crd",
	.operands = "",
	.summary = "Print the definition of the Dataset kind",
	.details = "The Helm chart installs it. Its schema also serves editors and validators.",
	.run = run_crd,
};
