# Who may read what through the node driver, with which logins, and from which mirrors.
# shellcheck disable=SC2016 # inner shells expand these

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/build
load ../lib/web
load ../lib/node_driver

setup_file() {
	common_setup
	have docker-registry || return 0
	start_registry
	export DATA=$PWD/data
	make_files "$DATA" 100 50000
	databake build -q "$DATA" -t "$REGISTRY/team/data:v1" --push --layer-size 2M
}

setup() {
	node_setup
	need htpasswd nginx
}

set_password() {
	htpasswd -Bbc -C 4 htpasswd baker "$1" 2>/dev/null
}

# The file's registry once more, behind a password and a proxy. Sets PRIVATE, the image's name there.
start_private() {
	# shellcheck disable=SC2034 # start_registry sets them
	local REGISTRY REGISTRY_LOG REGISTRY_ROOT=$REGISTRY_ROOT
	set_password "$1"
	start_registry private REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$PWD/htpasswd" \
		"REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY=$REGISTRY_ROOT"
	start_proxy "$REGISTRY"
	PRIVATE=$PROXY/team/data:v1
}

assert_no_secret_shows() {
	refute grep -r -e hush -e "$(printf baker:hush | base64 | cut -c 1-12)" "$(scope_dir)"/servers/*{driver,mounter}*.log "$NODE/state/volumes"
}

# write_hosts REGISTRY MIRROR...
write_hosts() {
	mkdir -p "hosts/$1"
	printf '[host."http://%s"]\r\n  capabilities = ["pull", "resolve"] # as Spegel writes it\r\n' "${@:2}" >"hosts/$1/hosts.toml"
}

@test "without the right to an image, a pod gets it neither from a mount nor from the cache" {
	start_private hush1
	start_node
	SECRET=$(pull_secret "$PROXY" baker hush1) publish owner "$PRIVATE"
	same_tree "$DATA" "$(volume_dir owner)"
	digest=$(events driver published | jq -r '.message | sub(".*@"; "")')
	for name in "$PRIVATE" "$PROXY/team/data@$digest"; do
		run publish other "$name"
		assert_error 73 "wants credentials" "hint: give it a pull secret that has an entry for $PROXY"
	done
	SECRET=$(pull_secret "$PROXY" baker hush-wrong) run publish other "$PRIVATE"
	assert_error 73 "refused the credentials"

	# This registry has copies of the manifests, and none of the layers.
	start_proxy "$REGISTRY" --rule 'path=blobs do=status:404'
	run publish other "$PROXY/team/data:v1"
	assert_error 79 404
	assert_equal "$(node_mounts | wc -l)" 2
	assert_no_secret_shows
}

@test "repositories share cached data only within a trust domain" {
	start_proxy "$REGISTRY"
	full=$PROXY
	start_proxy "$REGISTRY" --rule 'path=blobs do=status:404'
	start_node --trust-domain "$full/team,$PROXY/team/"
	publish a "$full/team/data:v1" prefetch=all
	wait_until 20 databake mount --check --cached "$(volume_dir a)" 2>/dev/null
	publish b "$PROXY/team/data:v1"
	same_tree "$DATA" "$(volume_dir b)"

	crash_node
	start_node --trust-domain "$full/team,$PROXY/te"
	run publish c "$PROXY/team/data:v1"
	assert_error 79 404
}

@test "a read that is refused waits for the republished secret, also through a new mounter" {
	start_private hush1
	start_node
	SECRET=$(pull_secret "$PROXY" baker hush1) publish a "$PRIVATE" prefetch=none
	set_password hush2
	start_background reader bash -c 'diff -r "$1" "$2"; echo "$?" >status' - "$DATA" "$(volume_dir a)"
	wait_until 20 grep -q 'blobs.* 401 ' "$PROXY_LOG"
	stop_server mounter KILL
	start_role mounter mounter
	# A republish never fails, whatever the Secret has become.
	SECRET='hush, not JSON' publish a "$PRIVATE" prefetch=none
	sleep 1
	assert test ! -e status
	SECRET=$(pull_secret "$PROXY" baker hush2) publish a "$PRIVATE" prefetch=none
	wait_until 30 test -s status
	assert_equal "$(<status)" 0
	assert_no_secret_shows
}

@test "one pod's Secret cannot lock the others out of a shared mount" {
	start_private hush1
	start_node
	local bad
	SECRET=$(pull_secret "$PROXY" baker hush1) publish first "$PRIVATE" prefetch=none
	SECRET=$(pull_secret "$PROXY" baker hush1) publish second "$PRIVATE" prefetch=none
	for bad in '{($host): {registrytoken: "a\nb"}}' '{($host): {username: "a", password: ("x" * 100000)}}' \
		'[range(100) | {key: "\("*" * .)\($host)", value: {username: "a", password: "\(.)"}}] | from_entries'; do
		SECRET=$(jq -cn --arg host "$PROXY" "{auths: ($bad)}") publish first "$PRIVATE" prefetch=none
	done
	stop_server mounter KILL
	start_role mounter mounter
	timeout 60 diff -r "$DATA" "$(volume_dir second)"
	assert_contains "$(cat "$(scope_dir)"/servers/*mounter*.log)" "too long"
}

@test "the node's own login comes from the kubelet's provider, and goes to its registry alone" {
	start_private hush1
	mkdir bin
	cat >bin/provider <<-SH
		#!/bin/sh
		echo '{"apiVersion": "credentialprovider.kubelet.k8s.io/v1", "kind": "CredentialProviderResponse",
			"cacheKeyType": "Registry", "auth": {"$PROXY": {"username": "baker", "password": "hush1"}}}'
	SH
	chmod +x bin/provider
	cat >providers.yaml <<-YAML
		apiVersion: kubelet.config.k8s.io/v1
		kind: CredentialProviderConfig
		providers:
		- {name: provider, apiVersion: credentialprovider.kubelet.k8s.io/v1, defaultCacheDuration: 1m, matchImages: ["$PROXY"]}
	YAML
	DRIVER_FLAGS="--provider-config $PWD/providers.yaml --provider-dir $PWD/bin" start_node
	SECRET=$(pull_secret "$PROXY" baker hush-old) publish a "$PRIVATE"
	same_tree "$DATA" "$(volume_dir a)"

	start_proxy "127.0.0.1:$(<"$(scope_dir)/private/port")"
	run publish b "$PROXY/team/data:v1"
	assert_error 73 "wants credentials"
	assert_no_secret_shows
}

@test "a registry that has gone silent, and a damaged image, harm only their own pods" {
	start_proxy "$REGISTRY" --rule 'path=blobs while=armed do=hold'
	silent=$PROXY_LOG
	start_node
	publish a "$PROXY/team/data:v1"
	touch "$silent.armed"
	start_background readers bash -c 'find "$1" -type f | xargs -P 50 -n 1 cat >/dev/null' - "$(volume_dir a)"
	wait_until 20 test -e "$silent.held"
	start_proxy "$REGISTRY" --rule 'path=blobs do=corrupt'
	run publish b "$PROXY/team/data:v1"
	assert_error 79 DataLoss
	publish c "$REGISTRY/team/data:v1"
	timeout 15 diff -r "$DATA" "$(volume_dir c)"
	unpublish a
	wait_until 10 has_logged mounter unmounted
}

@test "a namespace whose registry is silent uses up its own places to wait, and no other's" {
	need crane
	local number
	for number in {1..5}; do
		echo "$number" >number && tar -czf layer.tgz number
		crane append --oci-empty-base -f layer.tgz -t "$REGISTRY/team/foreign:$number" >/dev/null 2>&1
	done
	start_proxy "$REGISTRY" --rule 'path=blobs|manifests/v1 do=hold'
	start_node
	for number in {1..4}; do
		publish "whole$number" "$PROXY/team/foreign:$number" >/dev/null 2>&1 3>&- &
	done
	wait_until 20 has_logged_times 4 mounter whole-pull
	run publish fifth "$REGISTRY/team/foreign:5"
	assert_contains "$output" "waits for other such pulls"
	NAMESPACE=other publish whole "$REGISTRY/team/foreign:5"
	assert_equal "$(<"$(volume_dir whole)/number")" 5

	for number in {1..129}; do
		publish "lazy$number" "$PROXY/team/data:v1" >>refusals 2>&1 3>&- &
	done
	wait_until 40 grep -q "too many volumes of this namespace" refusals
	NAMESPACE=other publish lazy "$REGISTRY/team/data:v1"
	same_tree "$DATA" "$(volume_dir lazy)"
}

@test "an image that would take the node's memory is refused" {
	need crane zstd
	start_node
	crane manifest "$REGISTRY/team/data:v1" | jq -c '.padding = [range(300000) | {}]' >padded.json
	curl -fsS -X PUT -H "Content-Type: $(jq -r .mediaType padded.json)" --data-binary @padded.json \
		"http://$REGISTRY/v2/team/data/manifests/padded"
	run publish padded "$REGISTRY/team/data:padded"
	assert_contains "$output" "too many values"

	# Some noise makes the layer large enough to be honest about so many names.
	python3 - <<-'PYTHON' | zstd -q >names.tar.zst
		import io, random, sys, tarfile
		with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", format=tarfile.GNU_FORMAT) as tar:
		    noise = tarfile.TarInfo("noise")
		    noise.size = 8_000_000
		    tar.addfile(noise, io.BytesIO(random.Random(1).randbytes(noise.size)))
		    for number in range(80_000):
		        tar.addfile(tarfile.TarInfo(("d" * 250 + "/") * 15 + str(number)))
	PYTHON
	crane append --oci-empty-base -f names.tar.zst -t "$REGISTRY/team/names:v1" >/dev/null 2>&1
	run publish names "$REGISTRY/team/names:v1"
	assert_contains "$output" "names take more than the limit"
	publish good "$REGISTRY/team/data:v1"
	same_tree "$DATA" "$(volume_dir good)"
}

@test "eight nodes behind a caching mirror cost the registry at most 1.2 times the image" {
	start_proxy "$REGISTRY"
	# shellcheck disable=SC2016 # nginx expands them
	HTTP_DIRECTIVES="proxy_cache_path $PWD/mirror keys_zone=blobs:1m;" start_nginx mirror "$PWD" "location / {
		proxy_pass http://$PROXY; proxy_http_version 1.1; "'slice 256k; proxy_set_header Range $slice_range;
		proxy_cache blobs; proxy_cache_key $uri$slice_range; proxy_cache_valid 200 206 1d; proxy_cache_lock on; }'
	write_hosts "$PROXY" "127.0.0.1:$WEB_PORT"
	for number in {1..8}; do
		NODE=$PWD/node$number
		start_role driver "driver$number"
		start_role mounter "mounter$number" --cache-size 50M --hosts-dir hosts
		publish a "$PROXY/team/data:v1"
		diff -r "$DATA" "$(volume_dir a)"
	done
	size=$(registry_manifest team/data "$(registry_manifest team/data v1 | jq -r '.manifests[0].digest')" | jq '[.layers[].size] | add')
	assert test "$(awk '{ sum += $2 } END { print sum }' "$WEB_LOG")" -gt 40000000
	assert test "$(proxy_received .)" -le $((size * 12 / 10))
	refute grep -v "/blobs/.*?ns=$PROXY$" "$WEB_LOG"
}

@test "mirrors that are down, lack the blob, cut it or damage it are passed over, and get no login" {
	start_private hush1
	origin=$PROXY origin_log=$PROXY_LOG mirrors=("127.0.0.1:$(free_port)") logs=()
	for fault in status:404 "status:401 set='WWW-Authenticate: Basic realm=x'" cut-reply:100 corrupt; do
		start_proxy "$REGISTRY" --rule 'header=Authorization do=status:418' --rule "do=$fault"
		mirrors+=("$PROXY") logs+=("$PROXY_LOG")
	done
	write_hosts "${origin/:/_}_" "${mirrors[@]}"
	start_node --hosts-dir hosts
	SECRET=$(pull_secret "$origin" baker hush1) publish a "$PRIVATE"
	same_tree "$DATA" "$(volume_dir a)"
	for log in "${logs[@]}"; do assert test -s "$log"; done
	refute grep ' 418 ' "${logs[@]}"
	assert_equal "$(events mounter message | grep -o 'passing over the mirror [^ ]*' | sort -u | wc -l)" 5
	assert test "$(PROXY_LOG=$origin_log proxy_received blobs)" -gt 4000000
}

@test "hosts.toml can name another server, with a path and headers, and a broken one is a warning" {
	start_nginx server "$PWD" "location /api/ { if (\$http_x_team != vision) { return 403; } proxy_pass http://$REGISTRY/v2/; }"
	mkdir -p hosts/{_default,"$REGISTRY"}
	printf 'server = "%s/api"\noverride_path = true\n[header]\nx-team = "vision"\n' "$WEB" >hosts/_default/hosts.toml
	printf '\n[host."http://a"\n' >"hosts/$REGISTRY/hosts.toml"
	start_node --hosts-dir hosts
	publish a "127.0.0.1:$(free_port)/team/data:v1"
	same_tree "$DATA" "$(volume_dir a)"
	publish b "$REGISTRY/team/data:v1"
	assert_contains "$(events mounter message)" "hosts.toml: line 2 is not TOML"
}
