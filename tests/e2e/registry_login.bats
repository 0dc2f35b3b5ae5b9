#!/usr/bin/env bats
# Logins and certificates, against a real registry with TLS and htpasswd.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/push

PASSWORD='wonder:länd "x"'

setup_file() {
	common_setup
	have docker-registry htpasswd openssl jq || return 0
	export CERTS=$BATS_FILE_TMPDIR
	make_certificate ca
	make_certificate server ca
	make_certificate client ca
	htpasswd -Bbc -C 4 "$CERTS/htpasswd" alice "$PASSWORD" 2>/dev/null
	start_registry "REGISTRY_HTTP_TLS_CERTIFICATE=$CERTS/server.pem" "REGISTRY_HTTP_TLS_KEY=$CERTS/server.key" \
		REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$CERTS/htpasswd"
	make_dataset
}

setup() {
	common_setup
	need docker-registry htpasswd openssl skopeo jq
	export SSL_CERT_FILE=$CERTS/ca.pem
	CONFIG=$HOME/.docker/config.json
	mkdir "$HOME/.docker"
}

auth_of() {
	printf %s "$1" | base64 -w 0
}

login_by_variables() {
	export DATABAKE_USERNAME=alice DATABAKE_PASSWORD=$PASSWORD
}

# Only someone who is logged in learns that an image does not exist.
assert_logged_in() {
	run databake inspect "$REGISTRY/absent:v1" "$@"
	assert_error 1 'was not found'
}

# A helper that keeps one login in a file.
install_helper() {
	mkdir -p bin
	PATH=$PWD/bin:$PATH
	cat >bin/docker-credential-file <<-SCRIPT
		#!/bin/sh
		case \$1 in
		store) cat /dev/stdin >"$PWD/kept" ;;
		erase) rm "$PWD/kept" ;;
		get) jq -e --arg host "\$(cat)" 'select(.ServerURL == \$host)' "$PWD/kept" 2>/dev/null ||
			{ echo 'credentials not found in native keychain'; exit 1; } ;;
		esac
	SCRIPT
	chmod +x bin/docker-credential-file
}

@test "DATABAKE_USERNAME and DATABAKE_PASSWORD push over TLS" {
	login_by_variables
	push "$REGISTRY" --verbose
	assert_arrived --src-creds "alice:$PASSWORD"
	refute_contains "${stderr-}" wonder
	refute grep -rq -e wonder -e "$(auth_of "alice:$PASSWORD")" "$REGISTRY_ROOT"
}

@test "a missing, wrong or half-set login says what to do" {
	push "$REGISTRY"
	assert_error 1 'wants credentials' 401 'authentication required' "databake login $REGISTRY"
	DATABAKE_USERNAME=alice DATABAKE_PASSWORD=guess push "$REGISTRY"
	assert_error 1 'refused the credentials' 'from DATABAKE_USERNAME'
	refute_contains "${stderr-}" guess
	DATABAKE_USERNAME=alice push "$REGISTRY"
	assert_error 1 'DATABAKE_PASSWORD is not'
}

@test "DATABAKE_REGISTRY keeps the variables' login from other hosts" {
	login_by_variables
	DATABAKE_REGISTRY=https://$REGISTRY assert_logged_in
	DATABAKE_REGISTRY=other.example push "$REGISTRY"
	assert_error 1 'wants credentials'
}

@test "the variables' login goes to the push's registry, and not to that of a cache or a base" {
	local secure=$REGISTRY
	start_registry open
	databake build "$DATA" -t "$REGISTRY/base:v1" --push
	start_proxy "$REGISTRY" --rule 'header=^Authorization do=drop' \
		--rule "path=^/v2/$ do=status:401 'set=WWW-Authenticate: Basic realm=x'"
	login_by_variables
	echo more >more.txt
	databake build "image:$PROXY/base:v1" more.txt --cache-from "$PROXY/base:v1" -t "$secure/derived:v1" --push
	assert_proxy_saw '^GET .*blobs'
	assert_equal "$(proxy_count ' drop$')" 0
}

# Sets SECURE to the registry with a password, and PROXY to another host, which asks for a login and logs any as "drop".
start_stranger() {
	SECURE=$REGISTRY
	start_registry open
	databake build -q "$DATA" -t "$REGISTRY/base:v1" --push
	start_proxy "$REGISTRY" --rule 'header=^Authorization do=drop' \
		--rule "path=^/v2/ do=status:401 'set=WWW-Authenticate: Basic realm=x'"
	login_by_variables
}

@test "where two registries could be meant, the variables' login goes to neither, and the error asks which" {
	start_stranger
	run databake build "$DATA" -t "$PROXY/two:v1" -t "$SECURE/two:v1" --push
	assert_error 1 "DATABAKE_REGISTRY=$PROXY"
	run databake assemble -t "$PROXY/two:v1" -t "$SECURE/two:v1" --shards 1 --build-id 1
	assert_error 1 "DATABAKE_REGISTRY=$PROXY"
	run databake diff "$PROXY/base:v1" "$SECURE/two:v1"
	assert_error 1 "DATABAKE_REGISTRY=$PROXY"
	assert_equal "$(proxy_count ' drop$')" 0

	DATABAKE_REGISTRY=$SECURE databake build "$DATA" -t "$REGISTRY/two:v1" -t "$SECURE/two:v1" --push
	databake diff "$SECURE/two:v1" "$SECURE/two:v1-erofs"
	# A saved login leaves nothing to ask.
	databake login "$SECURE"
	databake diff "$REGISTRY/two:v1" "$SECURE/two:v1"
}

@test "a build that names no registry gives the variables' login to no base and no cache" {
	start_stranger
	run databake build "image:$PROXY/base:v1" -o layout
	assert_error 1 "DATABAKE_REGISTRY=$PROXY"
	databake build "$DATA" --cache-from "$PROXY/base:v1" -o layout
	assert_proxy_saw '^GET '
	assert_equal "$(proxy_count ' drop$')" 0

	databake build "image:$REGISTRY/base:v1" -o public
	databake build "$DATA" -t "$SECURE/private:v1" --push
	databake build "image:$SECURE/private:v1" -t "$SECURE/private:v2" -o named
	DATABAKE_REGISTRY=$SECURE databake build "image:$SECURE/private:v1" -o asked
}

@test "login does not try DATABAKE_PASSWORD on a host other than DATABAKE_REGISTRY" {
	start_stranger
	DATABAKE_REGISTRY=$SECURE run databake login "$PROXY" </dev/null
	assert_error 2 --password-stdin
	assert_equal "$(proxy_count ' drop$')" 0
}

@test "login saves what skopeo can use, keeps the rest of the file, and logout takes it away" {
	echo '{"auths": {"other.example": {"auth": "eDp5"}}, "detachKeys": "ctrl-x"}' >"$CONFIG"
	printf '%s\r\n' "$PASSWORD" | databake login "https://$REGISTRY/v2/" -u alice --password-stdin
	assert_equal "$(stat -c %a "$CONFIG")" 600
	push "$REGISTRY"
	assert_arrived --authfile "$CONFIG"

	databake logout "$REGISTRY"
	assert_equal "$(jq -c . "$CONFIG")" '{"auths":{"other.example":{"auth":"eDp5"}},"detachKeys":"ctrl-x"}'
	push "$REGISTRY"
	assert_error 1 'wants credentials'
	run databake logout "$REGISTRY" --json
	assert_contains "$output" 'no credentials'
}

@test "a login that the registry refuses is not saved" {
	run databake login "$REGISTRY" -u alice --password-stdin <<<"$PASSWORD "
	assert_error 1 'refused the credentials' 'ends with a space'
	run databake login "$REGISTRY" -u alice --password-stdin </dev/null
	assert_error 2 empty
	run databake login "$REGISTRY" -u alice </dev/null
	assert_error 2 --password-stdin
	run databake login "$REGISTRY" --password-stdin <<<"$PASSWORD"
	assert_error 2 'no user'
	refute test -e "$CONFIG"
}

@test "login asks on a terminal without showing the password, and keeps a linked file linked" {
	echo '{}' >settings.json
	ln -s "$PWD/settings.json" "$CONFIG"
	run python3 - "$REGISTRY" "$PASSWORD" <<-'PYTHON'
		import os, pty, sys
		child, terminal = pty.fork()
		if not child:
		    os.execvp("databake", ["databake", "login", sys.argv[1], "-u", "alice"])
		seen = b""
		while b"Password: " not in seen:
		    seen += os.read(terminal, 999)
		os.write(terminal, sys.argv[2].encode() + b"\n")
		while b"logged in" not in seen:
		    seen += os.read(terminal, 999)
		print(seen, os.wait())
	PYTHON
	assert_success
	refute_contains "$output" wonder
	assert test -L "$CONFIG"
	assert_logged_in
}

@test "a login that skopeo saved in podman's file is found, for its namespace only" {
	export XDG_RUNTIME_DIR=$PWD/run
	mkdir run
	skopeo login --tls-verify=false -u alice -p "$PASSWORD" "$REGISTRY/absent"
	assert test -s run/containers/auth.json
	assert_logged_in
	push "$REGISTRY"
	assert_error 1 'wants credentials'
}

@test "each place for an auth file is read" {
	local file entry
	entry="{\"$REGISTRY\": {\"auth\": \"$(auth_of "alice:$PASSWORD")\"}}"
	echo "$entry" >"$HOME/.dockercfg"
	assert_logged_in
	rm "$HOME/.dockercfg"
	export DOCKER_CONFIG=$PWD/docker REGISTRY_AUTH_FILE=$PWD/named.json
	mkdir -p docker "$HOME/.config/containers"
	for file in named.json docker/config.json docker/.dockerconfigjson "$HOME/.config/containers/auth.json"; do
		printf '\xef\xbb\xbf{"auths": %s}\r\n' "$entry" >"$file"
		assert_logged_in
		rm "$file"
	done
}

@test "an auth file as Windows saves it reads like a clean one, or the message says why not" {
	local encoding
	printf '{"auths": {\r\n"%s": {"auth": "%s"},\r\n"other.example": {"email": "é"}}}\r\n' \
		"$REGISTRY" "$(printf '\xef\xbb\xbfalice:%s\r\n' "$PASSWORD" | base64 -w 0)" >clean.json
	for encoding in utf-8 utf-16; do
		iconv -f utf-8 -t "$encoding" clean.json >"$CONFIG"
		assert_logged_in
	done
	iconv -f utf-8 -t cp1252 clean.json >"$CONFIG"
	run databake inspect "$REGISTRY/absent:v1"
	assert_error 1 "$CONFIG" 'not valid UTF-8 at line 3'
}

@test "a second list of logins in one file is named, and not saved over" {
	printf '{"auths": {"other.example": {"auth": "bWU6cHc="}},\n"auths": {"%s": {"auth": "%s"}}}' \
		"$REGISTRY" "$(auth_of "alice:$PASSWORD")" | tee before >"$CONFIG"
	run databake inspect "$REGISTRY/absent:v1"
	assert_error 1 "$CONFIG" 'repeats a key at line 2'
	run databake login "$REGISTRY" -u alice --password-stdin <<<"$PASSWORD"
	assert_error 1 'repeats a key at line 2'
	run databake logout "$REGISTRY"
	assert_error 1 'repeats a key at line 2'
	cmp before "$CONFIG"
}

@test "a login that skopeo saved without XDG_RUNTIME_DIR is found" {
	need_root
	# shellcheck disable=SC2016 # the inner shell expands them
	run env -u XDG_RUNTIME_DIR unshare --mount bash -ec 'mount -t tmpfs none /run
		skopeo login --tls-verify=false -u alice -p "$1" "$REGISTRY"
		databake inspect "$REGISTRY/absent:v1"' - "$PASSWORD"
	assert_error 1 'was not found'
}

@test "DOCKER_AUTH_CONFIG gives a login where no file has one" {
	entry() { echo "{\"auths\": {\"$REGISTRY\": {\"auth\": \"$(auth_of "$1")\"}}}"; }
	DOCKER_AUTH_CONFIG=$(entry "alice:$PASSWORD") assert_logged_in
	DOCKER_AUTH_CONFIG='{"hush' run databake inspect "$REGISTRY/absent:v1"
	assert_error 1 'DOCKER_AUTH_CONFIG: not valid JSON'
	refute grep -q hush <<<"$output"
	entry "alice:$PASSWORD" >"$CONFIG"
	DOCKER_AUTH_CONFIG=$(entry runner:pull-only) assert_logged_in
}

@test "a password that expires with a 403, as ECR's does, is read again" {
	htpasswd -Bbc -C 4 users AWS old 2>/dev/null
	htpasswd -Bb -C 4 users AWS2 new 2>/dev/null
	start_registry ecr REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$PWD/users"
	expired="do=status:403 $(registry_error DENIED 'Your authorization token has expired.')"
	start_proxy "$REGISTRY" --rule 'method=PATCH nth=1 do=hold' \
		--rule "method=PUT path=uploads header=$(auth_of AWS:old) $expired"
	echo "{\"auths\": {\"$PROXY\": {\"auth\": \"$(auth_of AWS:old)\"}}}" >"$CONFIG"
	databake build "$DATA" -t "$PROXY/test$BATS_TEST_NUMBER:v1" --push >out 3>&- &
	local job=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	echo "{\"auths\": {\"$PROXY\": {\"auth\": \"$(auth_of AWS2:new)\"}}}" >"$CONFIG"
	touch "$PROXY_LOG.release"
	wait "$job"
	assert_proxy_saw '^PUT .* 403 '
	assert_equal "$(proxy_count '^PATCH ')" 1
	run cat out
	assert_arrived --src-creds AWS2:new
}

@test "a damaged auth file is named, not quoted and not overwritten" {
	echo '{"auths": {"x": {"password": hunter2}}}' | tee before >"$CONFIG"
	push "$REGISTRY"
	assert_error 1 "$CONFIG" 'line 1'
	refute_contains "${stderr-}" hunter
	run databake login "$REGISTRY" -u alice --password-stdin <<<"$PASSWORD"
	assert_error 1 "$CONFIG"
	cmp before "$CONFIG"
}

@test "root's login and logout leave another user's file theirs, as Docker's do" {
	need_root
	echo '{}' >theirs.json
	chown 1234:5678 theirs.json
	ln -s "$PWD/theirs.json" "$CONFIG"
	databake login "$REGISTRY" -u alice --password-stdin <<<"$PASSWORD"
	assert_logged_in
	assert_equal "$(stat -c '%u:%g %a' theirs.json)" '1234:5678 600'
	databake logout "$REGISTRY"
	assert_equal "$(stat -c %u:%g theirs.json) $(jq -c . theirs.json)" '1234:5678 {"auths":{}}'
}

@test "a credential helper keeps the login in place of the file" {
	install_helper
	echo "{\"credsStore\": \"absent\", \"credHelpers\": {\"$REGISTRY\": \"file\"}}" >"$CONFIG"
	databake login "$REGISTRY" -u alice --password-stdin <<<"$PASSWORD"
	assert_equal "$(jq -c '.auths[]' "$CONFIG")" '{}'
	push "$REGISTRY"
	assert_arrived --authfile "$CONFIG"
	databake logout "$REGISTRY"
	refute test -e kept
	push "$REGISTRY"
	assert_error 1 'wants credentials'
	refute_contains "${stderr-}" warning
}

@test "a helper's answer is read as Docker reads it" {
	mkdir bin
	PATH=$PWD/bin:$PATH
	printf '#!/bin/sh\ncat >/dev/null\ncat "%s"\n' "$PWD/answer" >bin/docker-credential-loose
	chmod +x bin/docker-credential-loose
	echo "{\"credHelpers\": {\"$REGISTRY\": \"loose\"}}" >"$CONFIG"
	jq -n --arg secret "$PASSWORD" '{username: "alice", secret: $secret}' >answer
	echo 'A new release is out.' >>answer
	assert_logged_in
	run skopeo inspect --authfile "$CONFIG" "docker://$REGISTRY/absent:v1"
	assert_contains "$output" 'manifest unknown'
	echo '{}' >answer
	run databake inspect "$REGISTRY/absent:v1"
	assert_error 1 'wants credentials'
	refute_contains "$output" warning
	echo hush >answer
	run databake inspect "$REGISTRY/absent:v1"
	assert_error 1 'did not answer'
	refute_contains "$output" hush
}

@test "a helper that is not installed is a warning, and the file's own entry is used" {
	echo "{\"credsStore\": \"desktop\", \"auths\": {\"$REGISTRY\": {\"auth\": \"$(auth_of "alice:$PASSWORD")\"}}}" >"$CONFIG"
	assert_logged_in
	assert_contains "$output" docker-credential-desktop
}

@test "TLS is verified unless that is turned off" {
	login_by_variables
	unset SSL_CERT_FILE
	push "$REGISTRY"
	assert_error 1 certificate --ca-file
	push "$REGISTRY" --ca-file "$CERTS/client.pem"
	assert_error 1 certificate
	push "localhost:${REGISTRY#*:}" --ca-file "$CERTS/ca.pem"
	assert_error 1 localhost 'target host name'
	push "$REGISTRY" --plain-http
	assert_error 1 'leave out --plain-http'
	assert_logged_in --skip-tls-verify
}

@test "an authority is taken from --ca-file in any usual form, from the environment and from certs.d" {
	login_by_variables
	unset SSL_CERT_FILE
	openssl x509 -in "$CERTS/ca.pem" -outform der -out ca.der
	sed '1s/^/\xef\xbb\xbf/; s/$/\r/' "$CERTS/ca.pem" >windows.pem
	sed 's/^/    /' "$CERTS/ca.pem" >indented.pem
	run databake inspect "$REGISTRY/absent:v1" --ca-file indented.pem
	assert_error 1 'indented.pem holds no certificate' 'no indentation'
	SSL_CERT_FILE=absent.pem run databake inspect "$REGISTRY/absent:v1"
	assert_error 1 SSL_CERT_FILE absent.pem 'unset it'
	assert_logged_in --ca-file "$CERTS/ca.pem"
	assert_logged_in --ca-file ca.der
	assert_logged_in --ca-file windows.pem
	push "$REGISTRY" --ca-file "$CERTS/ca.key"
	assert_error 1 'holds no certificate'
	CURL_CA_BUNDLE=$CERTS/ca.pem assert_logged_in
	install -D "$CERTS/ca.pem" "$HOME/.config/containers/certs.d/$REGISTRY/ca.crt"
	printf '\0\5\26\7' >"$HOME/.config/containers/certs.d/$REGISTRY/._ca.crt"
	assert_logged_in
}

@test "a client certificate comes from certs.d" {
	start_registry mutual "REGISTRY_HTTP_TLS_CERTIFICATE=$CERTS/server.pem" "REGISTRY_HTTP_TLS_KEY=$CERTS/server.key" \
		"REGISTRY_HTTP_TLS_CLIENTCAS=[$CERTS/ca.pem]"
	local folder=$HOME/.docker/certs.d/$REGISTRY
	push "$REGISTRY"
	assert_error 1 'client certificate' certs.d
	install -D "$CERTS/client.pem" "$folder/client.cert"
	push "$REGISTRY"
	assert_error 1 'no client.key'
	cp "$CERTS/client.key" "$folder"
	push "$REGISTRY"
	assert_arrived --src-cert-dir "$folder"
	tr '\n' '\r' <"$CERTS/client.pem" >"$folder/client.cert"
	run databake inspect "$REGISTRY/test$BATS_TEST_NUMBER:v1"
	assert_error 1 'client certificate' 'LF or CRLF'
	sed '1s/^/\xef\xbb\xbf/; s/$/\r/' "$CERTS/client.pem" >"$folder/client.cert"
	sed 's/$/\r/' "$CERTS/client.key" | iconv -t utf-16 >"$folder/client.key"
	databake inspect "$REGISTRY/test$BATS_TEST_NUMBER:v1"
}

@test "storage behind a redirect or an upload's address never sees the login" {
	login_by_variables
	start_registry open
	start_proxy "$REGISTRY" --rule 'header=^Authorization do=status:400'
	local storage=$PROXY storage_log=$PROXY_LOG
	start_proxy "$REGISTRY" \
		--rule "not-header=^Authorization do=status:401 'set=WWW-Authenticate: Basic realm=\"x\"'" \
		--rule "method=GET|HEAD path=blobs/sha256 do=redirect:http://$storage" \
		--rule "method=PATCH do=redirect:http://$storage"
	push "$PROXY"
	assert_arrived
	databake cat "$PROXY/test$BATS_TEST_NUMBER:v1" shard.bin | cmp - "$DATA/shard.bin"
	PROXY_LOG=$storage_log
	assert_proxy_saw '^PATCH .* 202 '
	assert_proxy_saw '^PUT .* 201 '
	assert_proxy_saw '^GET .* 206 '
	assert_equal "$(proxy_count ' 400 ')" 0
}

@test "a registry behind a TLS proxy that names itself with http is still reached by TLS" {
	start_registry open
	start_proxy "$REGISTRY" --tls "$CERTS/server.pem" "$CERTS/server.key"
	push "$PROXY"
	assert_arrived
}
