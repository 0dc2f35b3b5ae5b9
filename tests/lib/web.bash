# Web servers and stand-ins on loopback, and checks for sources that speak HTTP. Load it after common.

# shellcheck source=tests/lib/same_image.bash
source "$REPO/tests/lib/same_image.bash"
export PYTHONDONTWRITEBYTECODE=1
# Endpoints that databake refuses: a test that names no server of its own must not fall back on a real service.
export AWS_ENDPOINT_URL=${AWS_ENDPOINT_URL:-unset://s3} OSS_ENDPOINT=unset://oss HF_ENDPOINT=unset://hub

# start_nginx NAME ROOT [DIRECTIVES] [LISTEN_FLAGS]: exports WEB_PORT, WEB (http://127.0.0.1:PORT) and WEB_LOG.
# HTTP_DIRECTIVES go before the server's block.
start_nginx() {
	local dir kind
	dir=$(scope_dir)/$1
	WEB_PORT=$(free_port)
	mkdir -p "$dir"
	{
		((EUID != 0)) || echo "user root;"
		echo "daemon off; master_process off; pid $dir/pid; error_log stderr; events {} http {"
		for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $dir;"; done
		# shellcheck disable=SC2016
		echo 'log_format short "$status $body_bytes_sent $request_uri";'
		echo "access_log $dir/access.log short; default_type application/octet-stream; types { text/html html; }"
		echo "${HTTP_DIRECTIVES-} server { listen 127.0.0.1:$WEB_PORT ${4-}; root $2; ${3-} } }"
	} >"$dir/nginx.conf"
	start_server "$1" "$WEB_PORT" nginx -e stderr -c "$dir/nginx.conf" || return
	export WEB_PORT WEB=http://127.0.0.1:$WEB_PORT WEB_LOG=$dir/access.log
}

# start_tls_nginx ROOT [DIRECTIVES]: the same over HTTPS and HTTP/2, with ./ca.pem as its authority.
start_tls_nginx() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem -days 1 \
		-subj /CN=test -addext subjectAltName=IP:127.0.0.1 2>/dev/null || return
	start_nginx tls "$1" "ssl_certificate $PWD/ca.pem; ssl_certificate_key $PWD/key.pem; ${2-}" "ssl http2" || return
	WEB=https://127.0.0.1:$WEB_PORT
}

# start_standin TOOL ARGUMENT...: runs tests/tools/TOOL.py, and sets STANDIN_PORT, STANDIN and STANDIN_LOG.
# shellcheck disable=SC2034
start_standin() {
	STANDIN_PORT=$(free_port)
	start_server "$1-$STANDIN_PORT" "$STANDIN_PORT" python3 "$REPO/tests/tools/$1.py" "$STANDIN_PORT" "${@:2}" || return
	STANDIN=http://127.0.0.1:$STANDIN_PORT STANDIN_LOG=$SERVER_LOG
}

# requests JQ_CONDITION [LOG]: how many requests to a stand-in meet it.
requests() {
	jq -s "map(select($1)) | length" "${2:-$STANDIN_LOG}"
}

# try_build ARGUMENT...: builds into a new ./image. Secrets in these tests hold "hush", which must show nowhere.
try_build() {
	rm -rf image
	run --separate-stderr databake build -v -o image "$@"
	# shellcheck disable=SC2154
	refute_contains "$output$stderr" hush || return
	[[ ! -d image ]] || refute grep -rq hush image
}

# assert_baked ARGUMENT...: the last build gave the digest that a build of these local files gives.
assert_baked() {
	local expected
	assert_success || return
	expected=$(digest_of "$@") || return
	assert_equal "${output##*@}" "$expected"
}

# assert_refused STATUS PART...: the last build failed, said every PART, and tagged nothing.
assert_refused() {
	assert_error "$@" || return
	[[ ! -e image/index.json ]] || assert_equal "$(jq '.manifests | length' image/index.json)" 0
}

# noise BYTES SEED: the same incompressible bytes every time.
noise() {
	head -c "$1" /dev/zero | openssl enc -aes-128-ctr -K "$(printf %032x "$2")" -iv "$(printf %032x 0)"
}

# assert_baked_file FILE: the last build's image holds just this file. A large remote file's time, and so the digest,
# follows from its version, which a local copy does not have.
assert_baked_file() {
	assert_success || return
	assert_equal "$(databake ls oci:image)" "${1##*/}" || return
	assert cmp <(databake cat oci:image "${1##*/}") "$1"
}
