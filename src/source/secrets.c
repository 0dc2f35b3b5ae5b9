#include "secrets.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/cloud/aws_profile.h"
#include "databake/io/file.h"
#include "databake/tree/path.h"

static const char *const top_names[] = {
	".aliyun",
	".aws",
	".azure",
	".boto",
	".config/containers/auth.json",
	".config/gcloud",
	".config/gh",
	".config/git/credentials",
	".config/rclone",
	".databrickscfg",
	".docker",
	".dockercfg",
	".dockerconfigjson",
	".env",
	".envrc",
	".git-credentials",
	".gnupg",
	".huggingface/token",
	".kaggle",
	".kube",
	".modelscope/credentials",
	".netrc",
	".npmrc",
	".ossutilconfig",
	".passwd-s3fs",
	".pgpass",
	".pypirc",
	".rclone.conf",
	".s3cfg",
	".ssh",
	".vault-token",
	"_netrc",
};
/* A DVC project may start in any directory. */
static const char *const dvc_names[] = { ".dvc/config.local", ".dvc/cache", ".dvc/tmp" };
static const char *const sample_endings[] = { "example", "sample", "template", "tpl", "dist", "defaults", "schema" };

static size_t match_any(const char *path, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *rest = text_after(path, names[i]);

		if (rest && (!*rest || *rest == '/'))
			return (size_t)(rest - path);
	}
	return 0;
}

/* Such as .env.local and .env-prod, but not .env.local.example. */
static size_t match_env_variant(const char *path)
{
	const char *rest = text_after(path, ".env");
	size_t length = strcspn(path, "/");

	if (!rest || !*rest || !strchr(".-_~", *rest))
		return 0;

	AUTO_FREE char *name = string_copy_n(path, length);

	for (size_t i = 0; i < COUNT_OF(sample_endings); i++)
		if (text_ends_with(name, sample_endings[i]))
			return 0;
	return length;
}

size_t secrets_match(const char *path)
{
	size_t length = 0;

	if (*path == '.' || *path == '_')
		length = MAX(match_any(path, top_names, COUNT_OF(top_names)), match_env_variant(path));
	for (const char *dvc = path; !length && (dvc = strstr(dvc, ".dvc/")); dvc++) {
		size_t matched = dvc == path || dvc[-1] == '/' ? match_any(dvc, dvc_names, COUNT_OF(dvc_names)) : 0;

		length = matched ? (size_t)(dvc - path) + matched : 0;
	}
	return length;
}

/* A variable that names a file or a directory, and a glob beneath the latter. */
static const char *const places[][2] = {
	{ "AWS_CONFIG_FILE", "" },
	{ "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "" },
	{ "AWS_SHARED_CREDENTIALS_FILE", "" },
	{ "AWS_WEB_IDENTITY_TOKEN_FILE", "" },
	{ "DOCKER_CONFIG", "/.dockerconfigjson" },
	{ "DOCKER_CONFIG", "/certs.d/*/*.key" },
	{ "DOCKER_CONFIG", "/config.json" },
	{ "GIT_CONFIG_GLOBAL", "" },
	{ "GIT_SSL_KEY", "" },
	{ "HF_HOME", "/stored_tokens" },
	{ "HF_HOME", "/token" },
	{ "HF_TOKEN_PATH", "" },
	{ "HOME", "/.aws/config" },
	{ "HOME", "/.aws/credentials" },
	{ "HOME", "/.cache/huggingface/token" },
	{ "HOME", "/.config/containers/auth.json" },
	{ "HOME", "/.config/containers/certs.d/*/*.key" },
	{ "HOME", "/.config/docker/certs.d/*/*.key" },
	{ "HOME", "/.config/git/config" },
	{ "HOME", "/.config/git/credentials" },
	{ "HOME", "/.docker/certs.d/*/*.key" },
	{ "HOME", "/.docker/config.json" },
	{ "HOME", "/.dockercfg" },
	{ "HOME", "/.git-credentials" },
	{ "HOME", "/.gitconfig" },
	{ "HOME", "/.netrc" },
	{ "HOME", "/.ssh/id_*" },
	{ "NETRC", "" },
	{ "REGISTRY_AUTH_FILE", "" },
	{ "XDG_CACHE_HOME", "/huggingface/stored_tokens" },
	{ "XDG_CACHE_HOME", "/huggingface/token" },
	{ "XDG_CONFIG_HOME", "/containers/auth.json" },
	{ "XDG_CONFIG_HOME", "/containers/certs.d/*/*.key" },
	{ "XDG_CONFIG_HOME", "/git/config" },
	{ "XDG_CONFIG_HOME", "/git/credentials" },
	{ "XDG_RUNTIME_DIR", "/containers/auth.json" },
};

static void add_matches(const struct environment *environment, struct strings *paths, const char *start,
			const char *below)
{
	AUTO_FREE char *path = start ? environment_expand_home(environment, start) : NULL;
	SCOPED(buffer) pattern = { 0 };
	glob_t found;

	for (const char *c = path; c && *c; c++)
		buffer_format(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
	buffer_add_string(&pattern, below);
	if (!path || glob(pattern.data, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		strings_add(paths, found.gl_pathv[i]);
	globfree(&found);
}

static void add_profile_tokens(const struct environment *environment, struct strings *paths)
{
	SCOPED(profiles) profiles = { environment };

	profiles_load(&profiles, &(struct error){ 0 });
	for (size_t i = 0; i < profiles.count; i++)
		if (strcmp(profiles.items[i].name, "web_identity_token_file") == 0)
			add_matches(environment, paths, profiles.items[i].value, "");
}

/* The keys of `ssh -i KEY`, `-iKEY` and `-o IdentityFile=KEY`. */
static void add_ssh_keys(const struct environment *environment, struct strings *paths)
{
	AUTO_FREE char *command = string_copy(environment_get(environment, "GIT_SSH_COMMAND"));
	bool is_key = false;

	for (char *rest = command, *word; (word = strsep(&rest, " \t='\""));) {
		if (!*word)
			continue;
		add_matches(environment, paths, is_key ? word : text_after(word, "-i"), "");
		is_key = strcmp(word, "-i") == 0 || text_ends_with(word, "IdentityFile");
	}
}

/* The files of `credential.helper = store --file=PATH`, in a Git setting or a file of them. */
static void add_git_stores(const struct environment *environment, struct strings *paths, const char *text)
{
	static const char flag[] = "store --file";

	while ((text = strstr(text, flag))) {
		size_t gap = strlen(flag) + strspn(text + strlen(flag), "= \t\\\"'");
		bool quoted = strchr("\"'", text[gap - 1]);
		AUTO_FREE char *path =
			string_copy_n(text + gap, strcspn(text + gap, quoted ? "\\\"'\r\n" : " \t\"\r\n"));
		AUTO_FREE char *in_home =
			text_after(path, "$HOME/") ? string_format("~%s", path + strlen("$HOME")) : NULL;

		add_matches(environment, paths, in_home ? in_home : path, "");
		text += gap;
	}
}

static void add_git_credentials(const struct environment *environment, struct strings *paths)
{
	SCOPED(strings) configs = { 0 };

	add_matches(environment, &configs, "/etc/gitconfig", "");
	add_matches(environment, &configs, environment_get(environment, "GIT_CONFIG_SYSTEM"), "");
	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (text_ends_with(places[i][1], "/git/config") || !strcmp(places[i][1], "/.gitconfig") ||
		    !strcmp(places[i][0], "GIT_CONFIG_GLOBAL"))
			add_matches(environment, &configs, environment_get(environment, places[i][0]), places[i][1]);
	for (size_t i = 0; i < configs.count; i++) {
		SCOPED(buffer) text = { 0 };

		file_read(configs.items[i], &text, MiB, &(struct error){ 0 });
		add_git_stores(environment, paths, buffer_text(&text));
	}
	for (char *const *variable = environment_variables(environment); *variable; variable++)
		if (text_after(*variable, "GIT_CONFIG_"))
			add_git_stores(environment, paths, *variable);
}

void secrets_find_files(const struct environment *environment, struct strings *paths)
{
	AUTO_FREE char *podman = string_format("/run/containers/%u/auth.json", (unsigned)getuid());

	for (size_t i = 0; i < COUNT_OF(places); i++)
		add_matches(environment, paths, environment_get(environment, places[i][0]), places[i][1]);
	add_matches(environment, paths, podman, "");
	add_matches(environment, paths, "/etc", "/containers/certs.d/*/*.key");
	add_matches(environment, paths, "/etc", "/docker/certs.d/*/*.key");
	add_profile_tokens(environment, paths);
	add_ssh_keys(environment, paths);
	add_git_credentials(environment, paths);
}
