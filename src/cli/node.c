/* `node driver`, `node mounter` and `node check`, which the Helm chart runs. */
#include "databake/node/node.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "databake/cache/cache.h"
#include "databake/io/file.h"
#include "databake/net/http.h"
#include "frame.h"

#define DEFAULT_DIR "/var/lib/databake"
#define DEFAULT_KUBELET_DIR "/var/lib/kubelet"
#define DEFAULT_SUCCESSOR_TIMEOUT 300
#define CHART_HELP "The Helm chart runs this on each node. It logs one line of JSON for each event."

struct node_flags {
	char *dir;
	bool live;
	struct driver_options driver;
	struct mounter_options mounter;
};

#define FIELD(name) offsetof(struct node_flags, name)
#define DIR_OPTION                                                                                                     \
	{                                                                                                              \
		"dir", 0, OPTION_TEXT, FIELD(dir), "DIR",                                                              \
			"For the cache, sockets and mounts (default: " DEFAULT_DIR ")"                                 \
	}

static const struct option driver_table[] = {
	DIR_OPTION,
	{ "node-name", 0, OPTION_TEXT, FIELD(driver.node_name), "NAME", "The node's name in the cluster" },
	{ "kubelet-dir", 0, OPTION_TEXT, FIELD(driver.kubelet_dir), "DIR",
	  "The kubelet's --root-dir (default: " DEFAULT_KUBELET_DIR ")" },
	{ "mounter-uid", 0, OPTION_NUMBER, FIELD(driver.mounter_uid), "N", "The user that the mounter runs as",
	  .max = INT32_MAX },
	{ "successor-timeout", 0, OPTION_NUMBER, FIELD(driver.successor_timeout), "SECONDS",
	  "How long reads wait for a new mounter (default: 300)", .min = 1, .max = INT32_MAX },
	{ "allow-writable", 0, OPTION_SWITCH, FIELD(driver.allow_writable),
	  .help = "Let volumes ask for a throwaway writable layer" },
	{ "provider-config", 0, OPTION_TEXT, FIELD(driver.provider_config), "FILE",
	  "The kubelet's --image-credential-provider-config" },
	{ "provider-dir", 0, OPTION_TEXT, FIELD(driver.provider_dir), "DIR",
	  "The kubelet's --image-credential-provider-bin-dir" },
	{ "host-root", 0, OPTION_TEXT, FIELD(driver.host_root), "DIR", "Where the node's / is, for those two" },
	{ "no-resend", 0, OPTION_SWITCH, FIELD(driver.no_resend),
	  .help = "Replace a mounter as on a kernel before 6.9" },
	{ 0 },
};

static const struct option mounter_table[] = {
	DIR_OPTION,
	{ "cache-size", 0, OPTION_SIZE, FIELD(mounter.cache_size), "N",
	  "The most disk that the cache may take (default: half of what is free beyond a fifth of the disk)",
	  .min = CACHE_SIZE_MIN, .max = INT64_MAX },
	{ "prefetch", 0, OPTION_CHOICE, FIELD(mounter.prefetch), "WHEN",
	  "When to fill the cache, for volumes that do not say: auto, all or none", .choices = prefetch_mode_names },
	{ "hosts-dir", 0, OPTION_TEXT, FIELD(mounter.hosts_dir), "DIR", "Read containerd's hosts.toml files here" },
	{ "plain-http-host", 0, OPTION_LIST, FIELD(mounter.plain_http_hosts), "HOST", "A registry that has no TLS" },
	{ "trust-domain", 0, OPTION_LIST, FIELD(mounter.trust_domains), "PREFIX,...",
	  "Repositories that may share cached data" },
	{ "key", 0, OPTION_LIST, FIELD(mounter.keys), "FILE",
	  "Mount only images that this cosign public key, or one of several, has signed" },
	{ "metrics-address", 0, OPTION_TEXT, FIELD(mounter.metrics_address), "HOST:PORT", "Serve /metrics here" },
	{ 0 },
};

static const struct option check_table[] = {
	{ "live", 0, OPTION_SWITCH, FIELD(live), .help = "Ask only whether it is alive, and not whether it is ready" },
	{ 0 },
};

static const char *health_dir(const struct invocation *invocation)
{
	const char *dir = environment_get(invocation->environment, "TMPDIR");

	return dir ? dir : "/tmp";
}

static bool start_driver(const struct node_process *process, const struct invocation *invocation, struct error *err)
{
	struct driver_options *options = &((struct node_flags *)invocation->options)->driver;

	if (!options->kubelet_dir)
		options->kubelet_dir = string_copy(DEFAULT_KUBELET_DIR);
	for (char *end = strchr(options->kubelet_dir, '\0'); end > options->kubelet_dir && end[-1] == '/';)
		*--end = '\0';
	if (!options->successor_timeout)
		options->successor_timeout = DEFAULT_SUCCESSOR_TIMEOUT;
	return node_run_driver(process, options, err);
}

static bool start_mounter(const struct node_process *process, const struct invocation *invocation, struct error *err)
{
	const struct common_options *common = &invocation->common;
	struct http_client *http =
		http_client_open(&(struct http_options){ common->ca_file, common->skip_tls_verify,
							 &process->log->report, process->environment },
				 err);

	return http && node_run_mounter(process, &((struct node_flags *)invocation->options)->mounter, http, err);
}

/* It ends the process, whose threads still use all that it has. */
static bool run_role(struct invocation *invocation,
		     bool (*start)(const struct node_process *, const struct invocation *, struct error *))
{
	const struct node_flags *flags = invocation->options;
	struct event_log log;
	const struct node_process process = { file_absolute(flags->dir ? flags->dir : DEFAULT_DIR),
					      health_dir(invocation), &log, invocation->environment };
	struct error err = { 0 };

	console_start_event_log(invocation, &log);
	if (!start(&process, invocation, &err)) {
		event_error(&log, "failed", &err);
		_exit(err.kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED);
	}
	event_say(&log, REPORT_NOTICE, "ended", "the process ends");
	_exit(EXIT_DONE);
}

static bool run_driver(struct invocation *invocation, struct error *err)
{
	const struct driver_options *options = &((struct node_flags *)invocation->options)->driver;

	if (!options->node_name || !*options->node_name)
		return error_of_kind(err, ERROR_USAGE, "--node-name is missing");
	if (!options->provider_config != !options->provider_dir)
		return error_of_kind(err, ERROR_USAGE, "--provider-config and --provider-dir go together");
	return run_role(invocation, start_driver);
}

static bool run_mounter(struct invocation *invocation, struct error *err)
{
	if (invocation->common.plain_http)
		return error_of_kind(err, ERROR_USAGE, "a node has many registries: name each with --plain-http-host");
	return run_role(invocation, start_mounter);
}

static bool run_check(struct invocation *invocation, struct error *err)
{
	const char *role = invocation->operands.items[0];
	AUTO_JSON json_t *result = json_pack("{s:b}", "ok", true);

	if (strcmp(role, "driver") != 0 && strcmp(role, "mounter") != 0)
		return error_of_kind(err, ERROR_USAGE, "the role is driver or mounter");
	if (!node_check(health_dir(invocation), role, ((struct node_flags *)invocation->options)->live, err))
		return false;
	if (invocation->common.json)
		print_json(result);
	return true;
}

const struct command command_node_driver = {
	.name = "node driver",
	.operands = "",
	.summary = "Run the CSI driver, which gives pods their volumes",
	.details = CHART_HELP,
	.groups = { { "Options", driver_table } },
	.options_size = sizeof(struct node_flags),
	.run = run_driver,
};

const struct command command_node_mounter = {
	.name = "node mounter",
	.operands = "",
	.summary = "Run the unprivileged process that serves those volumes",
	.details = CHART_HELP,
	.groups = { { "Options", mounter_table } },
	.options_size = sizeof(struct node_flags),
	.run = run_mounter,
};

const struct command command_node_check = {
	.name = "node check",
	.operands = "ROLE",
	.summary = "Probe this container's driver or mounter",
	.details = "ROLE is driver or mounter. It asks through a socket in $TMPDIR.",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", check_table } },
	.options_size = sizeof(struct node_flags),
	.run = run_check,
};
