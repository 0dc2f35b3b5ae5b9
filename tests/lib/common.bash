# Loaded by every bats file with `load ../lib/common`.
#
# It defines setup, teardown and teardown_file. A file that defines its own must call common_setup first in
# setup, and stop_servers in teardown and teardown_file.

bats_require_minimum_version 1.5.0

REPO=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
export REPO
export DATABAKE=${DATABAKE:-$REPO/build/databake}
export DATABAKE_TOOLS=${DATABAKE_TOOLS:-/opt/databake-tools}
# The system's programs come before version managers' shims, which add a fifth of a second to each start.
export PATH=${DATABAKE%/*}:$DATABAKE_TOOLS/bin:/usr/bin:$PATH:/usr/sbin:/sbin
export LC_ALL=C.UTF-8

# shellcheck source=tests/lib/servers.bash
source "$REPO/tests/lib/servers.bash"
# shellcheck source=tests/lib/assert.bash
source "$REPO/tests/lib/assert.bash"

# The running test's directory, or the file's during setup_file.
scope_dir() {
	echo "${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}"
}

# Keeps the developer's proxies, logins and settings away from the programs under test.
isolate_environment() {
	unset http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
	unset "${!AWS_@}" "${!OSS_@}" "${!ALIBABA_@}" "${!HF_@}" "${!HUGGING_@}" "${!MODELSCOPE_@}" "${!GOOGLE_@}"
	unset "${!ODPS_@}" "${!MSI_@}" "${!AZURE_@}" "${!GITHUB_@}" "${!GITLAB_@}" "${!GH_@}" "${!GIT_@}" "${!XDG_@}" "${!DOCKER_@}"
	unset DATABAKE_USERNAME DATABAKE_PASSWORD REGISTRY_AUTH_FILE SSH_AUTH_SOCK KUBECONFIG NETRC SOURCE_DATE_EPOCH
	unset DATABAKE_CACHE_DIR SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE
	unset "${!GCE_@}" CLOUDSDK_CONFIG
	export NO_GCE_CHECK=true AZURE_POD_IDENTITY_AUTHORITY_HOST=unset://azure
	export AWS_EC2_METADATA_DISABLED=true GIT_CONFIG_NOSYSTEM=1
	# databake refuses these before it connects, so no test can fall back on a real service.
	export AWS_ENDPOINT_URL=unset://s3 OSS_ENDPOINT=unset://oss HF_ENDPOINT=unset://hub ODPS_ENDPOINT=unset://odps
	export STORAGE_EMULATOR_HOST=unset://gcs
}
isolate_environment

# Gives the caller an empty HOME and an empty current directory. Also works in setup_file.
common_setup() {
	HOME=$(scope_dir)/home
	mkdir -p "$HOME" "$(scope_dir)/work"
	cd "$(scope_dir)/work" || return
}

setup() {
	common_setup
}

teardown() {
	stop_servers
}

teardown_file() {
	stop_servers
}

# unavailable REASON: skips the test, or fails it in CI, where everything must run.
unavailable() {
	if [[ -n ${CI:-} ]]; then
		fail "CI may not skip: $1"
		exit 1
	fi
	skip "$1"
}

# have TOOL...: for setup_file, where bats cannot skip. A TOOL is a command or an absolute path.
have() {
	local tool
	for tool; do
		[[ $tool == /* && -e $tool ]] || command -v "$tool" >/dev/null || return 1
	done
}

need() {
	local tool
	for tool; do
		have "$tool" || unavailable "needs $tool"
	done
}

# A sanitizer's own memory would break any cap.
is_sanitized() {
	grep -qaE '__(a|t)san_init' "$DATABAKE"
}

# capped ARGUMENT...: databake, within 1 GiB and 10 s of processor time. A sanitizer reserves terabytes, and is slow.
capped() (
	is_sanitized || ulimit -v $((1024 * 1024)) -t 10
	MALLOC_ARENA_MAX=1 exec timeout 120 databake "$@"
)

need_root() {
	((EUID == 0)) || unavailable "needs root"
}

# Debian's modules belong to /usr/bin/python3, which may not be the first python3 on PATH.
need_python_module() {
	/usr/bin/python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1" ||
		unavailable "needs the Python module $1"
}
