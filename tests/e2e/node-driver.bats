# The driver and the mounter as the kubelet meets them, and what their volumes outlive.
# shellcheck disable=SC2016 # inner shells expand these

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/build
load ../lib/node_driver

setup_file() {
	common_setup
	have docker-registry || return 0
	start_registry
	export DATA=$PWD/data IMAGE=$REGISTRY/data:v1
	make_files "$DATA" 100 50000
	databake build -q "$DATA" -t "$IMAGE" --push --layer-size 1M
	python3 "$REPO/tests/tools/steady_reader.py" steady --write
	databake build -q steady -t "$REGISTRY/steady:v1" --push --layer-size 2M
}

setup() {
	node_setup
}

start_reader() {
	start_background reader env "STEADY_DIR=$PWD" python3 "$REPO/tests/tools/steady_reader.py" "$(volume_dir "$1")"
	wait_until 30 test -s rounds
}

rounds_exceed() {
	(($(stat -c %s rounds) > $1))
}

# A remount makes the kernel forget every name of one filesystem that is not in use.
assert_reads_on() {
	mount -i -o remount,ro "$NODE"/state/mounts/*
	wait_until 20 rounds_exceed $(($(stat -c %s rounds) + 2)) || fail "$(<"$(server_log reader)")"
}

# Starts to read a file of the volume `a`, and returns once its request is held at the proxy.
start_held_read() {
	touch "$PROXY_LOG.armed"
	start_background cat bash -c 'cmp "$1/$3" "$2/$3"; echo "$?" >status' - "$DATA" "$(volume_dir a)" "$(cd "$DATA" && find class5 -type f -print -quit)"
	wait_until 20 test -e "$PROXY_LOG.held"
}

start_holding_proxy() {
	start_proxy "$REGISTRY" --rule 'path=blobs while=armed do=hold'
}

@test "it registers with the kubelet, and says who it is" {
	start_node
	run csi pluginregistration.Registration/GetInfo <<<'{}'
	assert_equal "$(jq -c . <<<"$output")" \
		'{"type":"CSIPlugin","name":"databake.io","endpoint":"'"$NODE"'/kubelet/plugins_registry/databake.io-reg.sock","supportedVersions":["1.0.0"]}'
	assert_equal "$(csi csi.v1.Node/NodeGetInfo <<<'{}' | jq -r .nodeId)" node
	assert_equal "$(csi csi.v1.Identity/GetPluginInfo <<<'{}' | jq -r .vendorVersion)" "$(databake --version | cut -d ' ' -f 2)"
	run env TMPDIR="$PWD" databake node check mounter
	assert_error 1 "no mounter is running here"
}

@test "eight pods share one read-only mount, fetch it once, and leave nothing behind" {
	start_proxy "$REGISTRY"
	start_node
	for pod in {1..8}; do publish "$pod" "$PROXY/data:v1" & done 3>&-
	wait
	assert_equal "$(stat -c %d "$NODE"/kubelet/pods/*/mount | uniq -c | awk '{ print $1 }')" 8
	assert test "$(proxy_received blobs)" -lt 1000000
	for pod in {1..8}; do same_tree "$DATA" "$(volume_dir "$pod")"; done
	assert test "$(proxy_received blobs)" -lt 5800000
	refute touch "$(volume_dir 1)/new"

	publish 1 "$PROXY/data:v1"
	assert_equal "$(node_mounts | wc -l)" 9
	for pod in {1..7} 7; do unpublish "$pod"; done
	same_tree "$DATA" "$(volume_dir 8)"
	unpublish 8
	assert has_no_mounts
	assert_equal "$(find "$NODE"/state/{mounts,volumes} "$NODE"/kubelet/pods/* -mindepth 1)" ""
	wait_until 10 has_logged mounter unmounted
	assert_equal "$(events driver unpublished | jq -r '.pod + " " + .image' | head -n 1)" "team/1 $PROXY/data:v1"
}

@test "a bad volume is refused with its cause and a hint, and nothing is mounted" {
	start_node
	run publish a "$REGISTRY/data:v2"
	assert_error 69 "NotFound" "databake: $REGISTRY/data:v2 was not found" "hint: "
	run publish a oci:/etc
	assert_error 67 "names no image in a registry"
	run publish a "$IMAGE" cache-dir=/etc
	assert_error 67 '"cache-dir" is not an attribute' "takes reference, prefetch and writable"
	run publish a "$IMAGE" prefetch=some
	assert_error 67 auto
	run publish a "$IMAGE" writable=true
	assert_error 67 allowWritable
	run publish a "me:hush@$IMAGE"
	assert_error 67 "credentials do not belong"
	SECRET='{"auths": hush' run publish a "$IMAGE"
	assert_contains "$output" "kubectl create secret docker-registry"
	CHANGE='.secrets = [{key: "password", value: "hush"}]' run publish a "$IMAGE"
	assert_error 67 "no .dockerconfigjson"
	CHANGE='.target_path += "/../../../../outside"' run publish a "$IMAGE"
	assert_error 67 "does not lie beneath"
	CHANGE='.volume_id = "x" * 3000000' run publish a "$IMAGE"
	assert_error 72 "larger than 2 MiB"
	assert has_no_mounts
	refute grep -r hush "$(scope_dir)/servers" "$NODE/state"

	publish a "$IMAGE"
	run publish a "$REGISTRY/steady:v1"
	assert_error 70 AlreadyExists
	same_tree "$DATA" "$(volume_dir a)"
}

@test "a reader outlives kill -9 of each process, and an upgrade of both" {
	start_node
	publish a "$REGISTRY/steady:v1"
	start_reader a
	for role in mounter driver mounter; do
		stop_server "$role" KILL
		start_role "$role" "$role"
		assert_reads_on
	done
	for role in driver mounter; do start_role "$role" "new-$role"; done
	for role in driver mounter; do
		assert has_logged "new-$role" standby
		stop_server "$role"
		assert has_logged "$role" ended
	done
	assert_reads_on
	publish a "$REGISTRY/steady:v1"
	publish b "$REGISTRY/steady:v1"
	assert_equal "$(node_mounts | wc -l)" 3
	touch stop
	wait_until 10 grep -q "no error and no wrong byte" "$(server_log reader)"
}

@test "a reader outlives seeded kills and upgrades at random moments" {
	local round role
	local -A names=([driver]=driver [mounter]=mounter)
	RANDOM=${SOAK_SEED:-1}
	start_node
	publish a "$REGISTRY/steady:v1"
	start_reader a
	for ((round = 1; round <= ${SOAK_ROUNDS:-3}; round++)); do
		role=driver
		((RANDOM % 3 == 0)) || role=mounter
		sleep "0.$((RANDOM % 3))$((RANDOM % 10))"
		if ((RANDOM % 2)); then
			stop_server "${names[$role]}" KILL
			start_role "$role" "$role-$round"
		else
			start_role "$role" "$role-$round"
			stop_server "${names[$role]}"
		fi
		names[$role]=$role-$round
		assert_reads_on
	done
	touch stop
	wait_until 10 grep -q "no error and no wrong byte" "$(server_log reader)"
}

@test "a read that a killed mounter had taken is answered by the next" {
	start_holding_proxy
	start_node
	publish a "$PROXY/data:v1"
	start_held_read
	stop_server mounter KILL
	rm "$PROXY_LOG.armed"
	start_role mounter mounter
	wait_until 20 test -s status
	assert_equal "$(<status)" 0
}

@test "before Linux 6.9 such a read fails and does not hang, later ones work, and an upgrade is clean" {
	start_holding_proxy
	DRIVER_FLAGS=--no-resend start_node
	publish a "$PROXY/data:v1"
	start_held_read
	stop_server mounter KILL
	rm "$PROXY_LOG.armed"
	start_role mounter mounter
	wait_until 20 test -s status
	same_tree "$DATA" "$(volume_dir a)"

	unpublish a
	publish b "$REGISTRY/steady:v1"
	start_reader b
	start_role mounter new-mounter
	stop_server mounter
	assert_reads_on
}

@test "with no successor, reads fail after the stated time, and the next publish mounts again" {
	DRIVER_FLAGS="--successor-timeout 1" start_node
	publish a "$IMAGE"
	stop_server mounter KILL
	run timeout 20 ls "$(volume_dir a)"
	assert_status 2
	assert has_logged driver aborted
	start_role mounter mounter
	sleep 2
	publish a "$IMAGE"
	same_tree "$DATA" "$(volume_dir a)"
	unpublish a
	assert has_no_mounts
}

@test "after the node's restart, old state goes, a volume keeps its digest, and the cache is warm" {
	start_proxy "$REGISTRY"
	databake build -q "$DATA" -t "$REGISTRY/moving:v1" --push
	start_node
	publish a "$PROXY/moving:v1"
	publish gone "$PROXY/steady:v1"
	same_tree "$DATA" "$(volume_dir a)"
	crash_node
	rm -r "$NODE/kubelet/pods/gone"
	databake build -q "$DATA/class1" -t "$REGISTRY/moving:v1" --push --max-shrink 100
	fetched=$(proxy_received blobs)

	start_node
	publish a "$PROXY/moving:v1"
	same_tree "$DATA" "$(volume_dir a)"
	assert test "$(proxy_received blobs)" -lt $((fetched + 300000))
	has_one_of_each() {
		[[ $(find "$NODE"/state/{mounts,volumes} -mindepth 1 -maxdepth 1 | wc -l) == 2 ]]
	}
	wait_until 10 has_one_of_each
}

@test "told to end with no successor, both serve their last volume, and take no new one" {
	start_node
	publish a "$IMAGE"
	mapfile -t pids < <(cat "$(scope_dir)"/servers/{driver,mounter}.pid)
	kill "${pids[@]}"
	wait_until 10 has_logged driver lingering
	run publish b "$IMAGE"
	assert_error 78 "takes no new volumes"
	same_tree "$DATA" "$(volume_dir a)"
	unpublish a
	for pid in "${pids[@]}"; do wait_until 10 process_has_ended "$pid"; done
	assert has_no_mounts
	assert_equal "$(ls "$NODE/kubelet/plugins_registry")" ""
}

@test "another tool's image is pulled whole, within the cache, and outlives its mounter" {
	need crane
	tar -C "$DATA" -czf layer.tgz .
	crane append --oci-empty-base -f layer.tgz -t "$REGISTRY/foreign:v1"
	start_node
	publish a "$REGISTRY/foreign:v1"
	stop_server mounter KILL
	start_role mounter mounter
	publish b "$REGISTRY/foreign:v1"
	same_tree "$DATA" "$(volume_dir b)"
	assert_equal "$(events mounter whole-pull | wc -l)" 1
	unpublish a
	unpublish b

	stop_server mounter
	start_role mounter mounter --cache-size 5M
	run publish a "$REGISTRY/foreign:v1"
	assert_error 73 "does not fit" "databake build image:"
	assert test "$(du -sb "$NODE/state/cache" | cut -f 1)" -le 5000000
}

@test "a dataset ten times the cache is read whole within the cap, and the metrics tell of it" {
	make_files large 100 500000
	databake build -q large -t "$REGISTRY/large:v1" --push
	port=$(free_port)
	start_node --cache-size 5M --metrics-address "127.0.0.1:$port"
	publish a "$REGISTRY/large:v1"
	same_tree large "$(volume_dir a)"
	assert test "$(du -sB1 "$NODE/state/cache" | cut -f 1)" -le 5000000
	metric() {
		curl -fsS "http://127.0.0.1:$port/metrics" | awk -v start="databake_$1" 'index($0, start) == 1 { print $NF }'
	}
	label="{image=\"$REGISTRY/large@sha256:"
	assert_equal "$(metric "volumes$label") $(metric "read_errors_total$label") $(metric cache_limit_bytes)" "1 0 5000000"
	assert test $(($(metric "cache_hit_bytes_total$label") + $(metric "cache_miss_bytes_total$label"))) -ge 50000000
	assert test "$(metric "cache_bytes$label")" -gt 1000000
	assert_not_equal "$(metric "wait_seconds_total$label")" 0.000000
	unpublish a
	wait_until 10 has_logged mounter unmounted
	assert test "$(metric "fetched_bytes_total$label")" -ge 50000000
	refute curl -fs "http://127.0.0.1:$port/other"
}

@test "a writable volume has a layer of its own, which goes with it" {
	need_filesystem overlay
	DRIVER_FLAGS=--allow-writable start_node
	publish a "$IMAGE" writable=true
	publish b "$IMAGE" writable=true
	env -C "$(volume_dir a)" setpriv --reuid 1234 --regid 1234 --clear-groups sh -ec \
		'echo new >new; for file in class1/*; do echo more >>"$file"; done; rm -r class2'
	assert_equal "$(<"$(volume_dir a)/new")" new
	publish a "$IMAGE" writable=true
	assert test -e "$(volume_dir a)/new"
	same_tree "$DATA" "$(volume_dir b)"
	unpublish a
	unpublish b
	assert has_no_mounts
	assert_equal "$(ls "$NODE/state/writable")" ""
}
