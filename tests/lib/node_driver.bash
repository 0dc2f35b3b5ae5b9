# The node driver without a cluster: grpcurl stands in for the kubelet. Load it after common.
# The node's directories are $NODE/state and $NODE/kubelet, and a volume appears at $NODE/kubelet/pods/NAME/mount.

# shellcheck source=tests/lib/mount.bash
source "$REPO/tests/lib/mount.bash"

node_setup() {
	common_setup
	need_root
	need_fuse
	need grpcurl jq docker-registry
	NODE=$PWD/node
}

# start_role driver|mounter NAME [FLAG...]: returns once it is ready, which may be as a standby. Sets SERVER_PID.
start_role() {
	local flags=()
	[[ $1 != driver ]] || flags=(--node-name node --kubelet-dir "$NODE/kubelet")
	mkdir -p "$NODE/$2" "$NODE/kubelet/plugins_registry"
	# These processes end without joining the threads of their pools, so that a successor need not wait.
	start_background "$2" env "TMPDIR=$NODE/$2" "TSAN_OPTIONS=${TSAN_OPTIONS-}:report_thread_leaks=0" \
		databake node "$1" --dir "$NODE/state" "${flags[@]}" "${@:3}"
	TMPDIR=$NODE/$2 wait_until 30 databake node check "$1" 2>/dev/null
}

# start_node [MOUNTER_FLAG...]: the processes are called `driver` and `mounter`. DRIVER_FLAGS may hold more flags.
start_node() {
	# shellcheck disable=SC2086 # several words
	start_role driver driver ${DRIVER_FLAGS-} && start_role mounter mounter --cache-size 200M "$@"
}

# events NAME EVENT: the lines of a process's log that have this event.
events() {
	jq -c --arg event "$2" 'select(.event == $event)' "$(server_log "$1")"
}

has_logged() {
	[[ -n $(events "$@") ]]
}

# has_logged_times COUNT NAME EVENT
has_logged_times() {
	(($(events "${@:2}" | wc -l) == $1))
}

# csi METHOD: sends the JSON on stdin.
csi() {
	env -C "$NODE/kubelet/plugins_registry" grpcurl -plaintext -import-path "$REPO/src/node" -proto csi.proto \
		-proto registration.proto -d @ unix:databake.io-reg.sock "$1"
}

volume_dir() {
	echo "$NODE/kubelet/pods/$1/mount"
}

# publish NAME REFERENCE [KEY=VALUE...]: SECRET may hold a pull secret's text, NAMESPACE the pod's,
# and CHANGE a jq filter for the request.
publish() {
	mkdir -p "$NODE/kubelet/pods/$1"
	jq -n --arg id "$1" --arg target "$(volume_dir "$1")" --arg secret "${SECRET-}" '{volume_id: $id, target_path: $target,
		readonly: ($ARGS.positional | index("writable=true") | not),
		secrets: [{key: ".dockerconfigjson", value: $secret} | select(.value != "")],
		volume_context: ($ARGS.positional | map(capture("(?<key>[^=]*)=(?<value>.*)")))} | '"${CHANGE:-.}" \
		--args "reference=$2" "${@:3}" "csi.storage.k8s.io/pod.namespace=${NAMESPACE:-team}" "csi.storage.k8s.io/pod.name=$1" |
		csi csi.v1.Node/NodePublishVolume >/dev/null
}

unpublish() {
	jq -n --arg id "$1" --arg target "$(volume_dir "$1")" '{volume_id: $id, target_path: $target}' |
		csi csi.v1.Node/NodeUnpublishVolume >/dev/null
}

# pull_secret HOST USER PASSWORD
pull_secret() {
	jq -nc '{auths: {($ARGS.positional[0]): {username: $ARGS.positional[1], password: $ARGS.positional[2]}}}' --args "$@"
}

node_mounts() {
	findmnt -rn -o TARGET | grep -F "$(scope_dir)/" || true
}

has_no_mounts() {
	[[ -z $(node_mounts) ]]
}

# As at a power cut.
crash_node() {
	local file
	for file in "$(scope_dir)"/servers/*{driver,mounter}*.pid; do
		[[ ! -e $file ]] || stop_server "$(basename "$file" .pid)" KILL
	done
	node_mounts | tac | xargs -r -n 1 umount -lc
}

teardown() {
	[[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 "$(scope_dir)"/servers/*{driver,mounter}*.log || true
	cd / && crash_node
	stop_servers
}
