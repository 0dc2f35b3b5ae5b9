/* certs.d, as Docker and podman read it: NAME.crt is a CA, NAME.cert with NAME.key a client certificate. */
#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "registry.h"

struct certs {
	struct strings ca_files;
	bool ca_only;
	char *certificate, *key;
};

static void certs_release(struct certs *certs)
{
	strings_release(&certs->ca_files);
	free(certs->certificate);
	free(certs->key);
}

static bool take_file(struct certs *certs, const char *path, struct error *err)
{
	bool is_key = text_ends_with(path, ".key");
	AUTO_FREE char *partner = NULL;

	if (text_ends_with(path, ".crt"))
		strings_add(&certs->ca_files, path);
	if (certs->ca_only || (!is_key && !text_ends_with(path, ".cert")))
		return true;
	partner = string_format("%.*s%s", (int)(strrchr(path, '.') - path), path, is_key ? ".cert" : ".key");
	if (access(partner, F_OK) != 0) {
		error_set(err, "%s has no %s beside it", path, strrchr(partner, '/') + 1);
		return error_hint(err, "a client certificate is NAME.cert with NAME.key; a CA is NAME.crt");
	}
	if (!is_key && !certs->certificate) {
		certs->certificate = string_copy(path);
		certs->key = TAKE(partner);
	}
	return true;
}

static bool read_dir(struct certs *certs, const char *root, const char *below, const char *host, struct error *err)
{
	AUTO_FREE char *dir = root && *root ? string_format("%s/%s/%s", root, below, host) : NULL;
	struct dirent **names = NULL;
	int count = dir ? scandir(dir, &names, NULL, alphasort) : 0;
	bool good = true;

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = string_format("%s/%s", dir, names[i]->d_name);

		/* macOS leaves a ._NAME beside each file that it copies. */
		good = good && (text_after(names[i]->d_name, "._") || take_file(certs, path, err));
		free(names[i]);
	}
	free(names);
	return good;
}

bool certs_open(const char *host, const struct store_options *options, struct http_tls **tls, struct error *err)
{
	const char *home = environment_get(options->environment, "HOME");
	const char *const dirs[][2] = {
		{ environment_get(options->environment, "XDG_CONFIG_HOME"), "containers/certs.d" },
		{ home, ".config/containers/certs.d" },
		{ environment_get(options->environment, "DOCKER_CONFIG"), "certs.d" },
		{ home, ".docker/certs.d" },
		{ home, ".config/docker/certs.d" },
		{ "/etc", "containers/certs.d" },
		{ "/etc", "docker/certs.d" },
		{ options->hosts_dir, "." },
	};
	SCOPED(certs) certs = { .ca_only = options->credentials != NULL };

	for (size_t i = 0; i < COUNT_OF(dirs); i++)
		if (!read_dir(&certs, dirs[i][0], dirs[i][1], host, err))
			return false;
	if (certs.ca_files.count || certs.certificate)
		*tls = http_tls_open(options->http, &certs.ca_files, certs.certificate, certs.key);
	return true;
}
