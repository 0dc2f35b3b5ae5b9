#!/usr/bin/env bash
# node.sh DIR SNAPSHOTTER COMMAND...: the first process of a test node. See on_empty_node in tests/lib/node.bash, and
# start_cluster in tests/lib/cluster.bash.
# The node has no way out of its network namespace, and all its processes and mounts end with this script.
set -euo pipefail

node=$1
snapshotter=$2
socket=/run/containerd/containerd.sock

if (($$ != 1)); then
	echo "node.sh mounts over system directories: start it through on_empty_node" >&2
	exit 2
fi

scope_dir() {
	echo "$node"
}
# shellcheck source=tests/lib/servers.bash
source "${BASH_SOURCE[0]%/*}/../lib/servers.bash"
# shellcheck source=tests/lib/cluster.bash
source "${BASH_SOURCE[0]%/*}/../lib/cluster.bash"

isolate() {
	local dir
	mount --make-rshared /
	hostname node
	for dir in /run /var/log /var/lib/kubelet /var/lib/cni; do
		mount --mkdir -t tmpfs tmpfs "$dir"
	done
	ip link set lo up
}

# The chart's default paths lead to the node's own directory. It is a peer group of its own, so that the driver's mounts
# do not show again where that directory really lies.
add_driver_dirs() {
	mkdir "$node/databake"
	mount --mkdir --bind "$node/databake" /var/lib/databake
	mount --make-private /var/lib/databake
	mount --make-shared /var/lib/databake
	mount --mkdir --bind "$node/hosts" /etc/containerd/certs.d
}

# The registry's own port is out of reach from here, so a second server shares its storage. Pods reach that one
# at the node's address.
serve_registry() {
	start_server registry "${REGISTRY#*:}" env -i "REGISTRY_HTTP_ADDR=:${REGISTRY#*:}" \
		"$(command -v docker-registry)" serve "${REGISTRY_ROOT%/*}/config.yml"
	mkdir -p "$node/hosts/_default"
	echo "server = \"http://$REGISTRY\"" >"$node/hosts/_default/hosts.toml"
}

configure_containerd() {
	local differs='"walking"'
	[[ $snapshotter != erofs ]] || differs='"erofs", "walking"'
	cat >"$node/containerd.toml" <<-TOML
		version = 3
		root = "$node/containerd"
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
		[plugins."io.containerd.service.v1.diff-service"]
		default = [$differs]
		[plugins."io.containerd.cri.v1.images"]
		snapshotter = "$snapshotter"
		use_local_image_pull = true
		pinned_images = {sandbox = "docker.io/library/busybox:1.37"}
		registry = {config_path = "$node/hosts"}
		[plugins."io.containerd.cri.v1.runtime"]
		restrict_oom_score_adj = true
		disable_hugetlb_controller = true
		disable_apparmor = true
		cni = {conf_dir = "$node/cni", bin_dirs = ["$CNI_PLUGINS"]}
	TOML
}

start_containerd() {
	start_background containerd containerd --config "$node/containerd.toml"
	wait_until 60 test -S "$socket"
}

# The kubelet wants an address besides loopback, and sets kernel parameters that are not its namespace's own.
prepare_for_kubelet() {
	local setting
	ip link add node0 type veth peer name node1
	ip address add "$NODE_ADDRESS/32" dev node0
	ip link set node0 up
	ip link set node1 up
	for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys \
		kernel/keys/root_maxbytes; do
		echo 0 >"/run/${setting##*/}"
		mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
	done
}

# start_kubelet SETTINGS FLAG...
start_kubelet() {
	cat >"$node/kubelet.yaml" <<-YAML
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		featureGates: {ImageVolume: true}
		containerRuntimeEndpoint: unix://$socket
		$1
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		resolvConf: ""
		makeIPTablesUtilChains: false
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		failSwapOn: false
		imageGCHighThresholdPercent: 100
		imageMinimumGCAge: 1ms
		evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
	YAML
	start_background kubelet kubelet --node-ip "$NODE_ADDRESS" --config "$node/kubelet.yaml" "${@:2}"
}

pod_has_spoken() {
	grep -qs . /var/log/pods/*/*/0.log || grep -q 'ErrImagePull\|CreateContainerError' "$(server_log kubelet)"
}

# run_pod MANIFEST: prints the first output of its container, or fails if the container cannot start.
run_pod() {
	mkdir "$node/pods"
	cp "$1" "$node/pods/pod.yaml"
	prepare_for_kubelet
	start_kubelet "staticPodPath: $node/pods"$'\n'"enableServer: false"
	wait_until 240 pod_has_spoken
	cut -d ' ' -f 4- /var/log/pods/*/*/0.log
}

# time_pod FIRST SECOND: once one pod has run, prints when the next was created, when it spoke, and what it said.
time_pod() {
	run_pod "$1" >/dev/null
	rm /var/log/pods/*/*/0.log
	echo "$EPOCHREALTIME"
	cp "$2" "$node/second.yaml"
	mv "$node/second.yaml" "$node/pods"
	wait_until 600 pod_has_spoken
	echo "$EPOCHREALTIME"
	cut -d ' ' -f 4- /var/log/pods/*/*/0.log
}

# unpacks_to REFERENCE DIR: containerd pulls the image, and its mounted snapshot equals DIR.
unpacks_to() {
	ctr images pull --local --plain-http --snapshotter "$snapshotter" "$1" >"$node/pull.log"
	mkdir /run/unpacked
	ctr images mount --snapshotter "$snapshotter" "$1" /run/unpacked >>"$node/pull.log"
	python3 "${BASH_SOURCE[0]%/*}/same_tree.py" "$2" /run/unpacked
}

# Gives each pod an address of its own, from which it reaches the node's.
add_pod_network() {
	mkdir "$node/cni"
	cat >"$node/cni/pods.conflist" <<-JSON
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
		 "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	JSON
}

node_is_ready() {
	[[ $(kubectl get node node -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]] &&
		kubectl get serviceaccount/default configmap/kube-root-ca.crt
}

join_cluster() {
	start_kubelet "nodeStatusUpdateFrequency: 2s" --kubeconfig "$node/kubeconfig" "$@"
}

# restart containerd, or restart kubelet [FLAG]: containers run on meanwhile.
restart() {
	stop_server "$1" KILL
	if [[ $1 == kubelet ]]; then
		join_cluster "${@:2}"
	else
		rm "$socket"
		start_containerd
	fi
}

# Adds a control plane and joins it, then stays until the file `stop` appears. The file `restart` holds the arguments of
# restart.
serve_cluster() {
	local alone=(--kubeconfig "$node/kubeconfig" --leader-elect=false --secure-port 0)
	local controllers=daemonset,deployment,replicaset,job,cronjob,garbagecollector,nodelifecycle,persistentvolume-binder,root-ca-cert-publisher
	local request
	add_driver_dirs
	# No kube-proxy runs, so the API server itself listens at the address and port of its Service.
	ip address add "$API_SERVICE_ADDRESS/32" dev lo
	API_PORT=443 launch_api_server --bind-address 0.0.0.0 --kubelet-preferred-address-types InternalIP "${ADMISSION_POLICY_FLAGS[@]}"
	start_background controllers kube-controller-manager "${alone[@]}" --controllers "$controllers,serviceaccount" \
		--root-ca-file "$node/api/apiserver.crt" --node-monitor-grace-period 10m
	start_background scheduler kube-scheduler "${alone[@]}"
	prepare_for_kubelet
	join_cluster
	until node_is_ready &>/dev/null; do
		[[ ! -e $node/stop ]] || return 1
		sleep 0.5
	done
	touch "$node/ready"
	until [[ -e $node/stop || ! -d $node ]]; do
		if [[ -s $node/restart ]]; then
			read -ra request <"$node/restart"
			restart "${request[@]}"
			rm "$node/restart"
		fi
		sleep 0.2
	done
}

# Control groups outlive the namespaces, unless the runtime deletes its containers.
shut_down() {
	local status=$? id
	((status == 0)) || tail -n 25 "$node"/servers/{containerd,kubelet}.log >&2 || true
	[[ ! -e $node/servers/kubelet.pid ]] || stop_server kubelet KILL
	for id in $(runc --root /run/containerd/runc/k8s.io list -q 2>/dev/null); do
		runc --root /run/containerd/runc/k8s.io delete --force "$id" || true
		rmdir /sys/fs/cgroup/{,*/}k8s.io 2>/dev/null || true
	done
}

trap shut_down EXIT
isolate
serve_registry
[[ $3 != serve_cluster ]] || add_pod_network
configure_containerd
start_containerd
"${@:3}"
