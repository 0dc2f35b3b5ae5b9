# What the `k8s` commands print, run on a real cluster. Kubeflow's operator is not: a pod is made of the job's template.
# The last two tests change the kubelet's settings.

load ../lib/common
load ../lib/registry
load ../lib/cluster
load ../lib/build
load ../lib/packages

DATA_BYTES=100000000

setup_file() {
	have_cluster || return 0
	common_setup
	export DATA=$PWD/data
	start_registry
	start_cluster
	start_private_registry
	install_crd pytorchjobs-v1.9.3
	# Early, because binding may take 15 seconds.
	kubectl create -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: v1, kind: PersistentVolume, metadata: {name: raw}, spec: {hostPath: {path: "${DATA%/*}"},
		  claimRef: {name: raw, namespace: default},
		  capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany]}},
		 {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: raw}, spec: {volumeName: raw,
		  resources: {requests: {storage: 1Gi}}, accessModes: [ReadOnlyMany]}},
		 {apiVersion: v1, kind: ServiceAccount, metadata: {name: baker}}]}
	YAML
	make_files "$DATA" 500 $((DATA_BYTES / 500))
	DATASET=$(databake build -q "$DATA" -t "$REGISTRY/data:v1" --push --layer-size 4M)
	DATABAKE_IMAGE=$(push_databake_image "$REGISTRY/databake:test")
	POD_OUTPUT=$(expected_pod_output "$DATA")
	export DATASET DATABAKE_IMAGE POD_OUTPUT
}

setup() {
	common_setup
	need_cluster
}

teardown() {
	[[ -n ${PRIVATE_PID:-} ]] || return 0
	kill -s CONT "$PRIVATE_PID"
	[[ -z ${BATS_TEST_COMPLETED:-} ]] || return 0
	kubectl get events --field-selector type=Warning,reason!=MissingClusterDNS
	grep -a "image_gc\|eviction_manager" "$CLUSTER/servers/kubelet.log" | tail -n 8
	kubectl get pods -o name | xargs -rn 1 kubectl logs --all-containers --prefix --tail 15 || true
}

teardown_file() {
	stop_cluster
	stop_servers
}

# With the private registry's login and authority, as on the machine of someone who may use it.
private_databake() {
	DOCKER_CONFIG=$PRIVATE_LOGIN in_cluster databake --ca-file "$PRIVATE_CA" "$@"
}

# write_job [COMMAND]: ./job.yaml, a PyTorchJob with no volume. It runs the example pod's script, then COMMAND.
write_job() {
	kubectl create --dry-run=client --validate=false -o json -f "$REPO/examples/kubernetes/pod.yaml" |
		jq --arg more "${1:-}" '.spec | del(.volumes, .containers[0].volumeMounts) |
			.containers[0] |= (.name = "pytorch" | .command[2] += $more) | {template: {spec: .}} |
			{apiVersion: "kubeflow.org/v1", kind: "PyTorchJob", metadata: {name: "train"},
			 spec: {pytorchReplicaSpecs: {Master: ., Worker: .}}}' |
		kubectl create --dry-run=client --validate=false -o yaml -f - >job.yaml
}

has_spoken() {
	[[ $(kubectl logs "$1" -c pytorch 2>/dev/null) ]] || { sleep 0.3 && false; }
}

node_has() {
	[[ $(on_node ctr -n k8s.io images ls -q) == *"$1"* ]] || { sleep 0.3 && false; }
}

@test "a pod of an attached PyTorchJob reads the data, from a registry with TLS and a password" {
	write_job
	private_databake k8s attach "$PRIVATE_REGISTRY/data:v1" -f job.yaml -i --pull-secret login
	start_worker attached
	await pod/attached .status.phase Succeeded
	assert_equal "$(kubectl logs attached)" "$POD_OUTPUT"
	assert_contains "$POD_OUTPUT" "user 1000 read 500 files"
}

@test "with --lazy the trainer waits for the mount, reads ten times the cache, and the pod ends cleanly" {
	need /dev/fuse
	write_job 'until [ -e /dev/shm/go ]; do sleep 0.1; done'
	private_databake k8s attach "$PRIVATE_REGISTRY/data:v1" -f job.yaml -i --pull-secret login --lazy \
		--cache-size $((DATA_BYTES / 10))
	kill -s STOP "$PRIVATE_PID"
	start_worker lazy
	kubectl wait --for 'jsonpath={.status.initContainerStatuses[0].state.running}' --timeout 120s pod/lazy
	sleep 2
	assert_equal "$(kubectl get pod lazy -o jsonpath='{.status.containerStatuses[0].state.waiting.reason}')" PodInitializing
	kill -s CONT "$PRIVATE_PID"

	wait_until 120 has_spoken lazy
	assert_equal "$(kubectl logs lazy -c pytorch)" "$POD_OUTPUT"
	volumes=/var/lib/kubelet/pods/$(kubectl get pod lazy -o jsonpath='{.metadata.uid}')/volumes/kubernetes.io~empty-dir
	read -r cached _ < <(on_node du -sxB1 "$volumes")
	assert test "$cached" -gt $((DATA_BYTES / 100)) -a "$cached" -le $((DATA_BYTES / 10))
	assert_contains "$(on_node cat /proc/mounts)" "$volumes"

	kubectl exec lazy -c pytorch -- touch /dev/shm/go
	await pod/lazy .status.phase Succeeded
	assert_equal "$(kubectl get pod lazy -o json |
		jq -c '[.status.initContainerStatuses[] | .state.terminated.exitCode, .restartCount]')" "[0,0]"
	refute_contains "$(on_node cat /proc/mounts)" "$volumes"
}

@test "with --lazy and --sub-path the trainer sees one directory; a crashed sidecar fails its reads, but not its deletion" {
	need /dev/fuse
	write_job 'trap exit TERM; while :; do sleep 0.1; done'
	databake k8s attach "$POD_REGISTRY/${DATASET#*/}" -f job.yaml -i --lazy --sub-path class3 --cache-size 10M --plain-http
	start_worker part
	wait_until 120 has_spoken part
	assert_equal "$(kubectl logs part -c pytorch)" "$(expected_pod_output "$DATA/class3")"
	uid=$(kubectl get pod part -o jsonpath='{.metadata.uid}')
	# The page cache would go on serving the file.
	on_node dd iflag=nocache count=0 status=none \
		if="/var/lib/kubelet/pods/$uid/volume-subpaths/dataset/pytorch/0/00013.bin"
	on_node kill -s KILL "$(pid_of pod/part initContainer)"
	await pod/part '.status.initContainerStatuses[0].restartCount' 1
	await pod/part '.status.initContainerStatuses[0].started' true
	run kubectl exec part -c pytorch -- sha256sum /data/00013.bin
	assert_error 1 "not connected"
	kubectl delete pod part --timeout 60s
	wait_until 60 refute on_node grep -q "$uid" /proc/mounts 2>/dev/null
}

# kill_midway POD BYTES: lets the registry go on, and kills the pod's process once it has read that much.
kill_midway() {
	local pid
	await "$1" .status.phase Running
	pid=$(pid_of "$1" container)
	# shellcheck disable=SC2016 # the inner shell expands them
	on_node nice -n -20 bash -c 'touch "$3"; while read -r _ bytes <"/proc/$1/io" && ((bytes < $2)); do sleep 0.005; done
		kill -s KILL "$1"' watch "$pid" "$2" "$PWD/watching" &
	wait_until 30 test -e watching
	kill -s CONT "$PRIVATE_PID"
	wait $!
}

@test "three shards build from a claim, one is killed and retried, and the digest is that of one machine" {
	await persistentvolumeclaim/raw .status.phase Bound
	kill -s STOP "$PRIVATE_PID"
	databake k8s build-job pvc://raw/data -t "$PRIVATE_REGISTRY/sharded:v1" --shards 3 --layer-size 4M --name bake \
		--registry-secret login --ca-file "$PRIVATE_CA" --service-account baker --cpu 100m --memory 64Mi |
		kubectl apply -f -
	await job/bake-shards .status.active 3
	kill_midway "$(kubectl get pods -o name -l batch.kubernetes.io/job-completion-index=1)" $((DATA_BYTES / 10))

	await job/bake-assemble .status.succeeded 1
	await job/bake-shards .status.completedIndexes 0-2
	assert_equal "$(kubectl get pods -l job-name=bake-shards -o json | jq -c '[.items[] |
		[.metadata.labels["batch.kubernetes.io/job-completion-index"],
		 .status.containerStatuses[0].state.terminated.exitCode]] | sort')" '[["0",0],["1",0],["1",137],["2",0]]'
	assert_equal "$(crane digest "$REGISTRY/sharded:v1")" "${DATASET#*@}"
	assert_contains "$(kubectl logs -l job-name=bake-assemble)" "$PRIVATE_REGISTRY/sharded:v1@${DATASET#*@}"
}

@test "a recipe builds in a restricted namespace, with its link list and with a password from a Secret" {
	kubectl create -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {pod-security.kubernetes.io/enforce: restricted}}},
		 {apiVersion: v1, kind: Secret, metadata: {name: web, namespace: ml},
		  stringData: {WEB_LOGIN: "$(jq -r '.auths[].auth' "$PRIVATE_LOGIN/config.json")"}}]}
	YAML
	blob=$(crane manifest --platform linux/amd64 "$DATASET" | jq -r .config.digest)
	echo "config.json https://$PRIVATE_REGISTRY/v2/data/blobs/$blob" >links.txt
	cat >databake.yaml <<-YAML
		image: $POD_REGISTRY/links:v1
		label: {price: "\$(5) \$\${HOME}"}
		sources:
		  - from: urls:links.txt
		    header: {Authorization: "Basic \${WEB_LOGIN}"}
	YAML
	WEB_LOGIN=$(jq -r '.auths[].auth' "$PRIVATE_LOGIN/config.json")
	export WEB_LOGIN
	alone=$(private_databake build -q -o layout -t v1)
	databake k8s build-job --locked --shards 1 --name links -n ml --run-as 65532 --env-from-secret web --cpu 100m \
		--ca-file "$PRIVATE_CA" --plain-http >jobs.yaml
	refute grep -F "$WEB_LOGIN" jobs.yaml
	kubectl apply -f jobs.yaml
	kubectl wait -n ml --for condition=Complete --timeout 120s job/links-assemble
	assert_equal "$(crane digest "$REGISTRY/links:v1")" "${alone#*@}"
}

@test "check reads the real kubelet's gate and image disk, and sees when the gate goes off" {
	run --separate-stderr databake k8s check "$DATASET" --json
	assert_success
	assert_contains "$(finding gate)" "ok: "
	assert_contains "$(finding runtime node)" "ok: containerd 2."
	assert_equal "$(finding kubelet node)" "ok: the kubelet's ImageVolume gate is on"
	assert_matches "$(finding disk node)" "^(ok: .* of the image disk|warning: .* delete images)"
	assert_contains "$(finding crd)" "ok: the CRD of PyTorchJob"
	restart_kubelet --feature-gates=ImageVolume=false
	run --separate-stderr databake k8s check --json
	restart_kubelet --feature-gates=ImageVolume=true
	assert_status 3
	assert_equal "$(finding kubelet node)" "problem: the kubelet's ImageVolume gate is off"
}

@test "preload pulls the dataset, and the kubelet spares it when it deletes unused images" {
	put small/a.txt
	kept=$(databake build -q small -t "$REGISTRY/kept:v1" --push)
	put small/b.txt
	unused=$REGISTRY/unused:v1
	databake build -q small -t "$unused" --push
	on_node ctr -n k8s.io images pull --local --plain-http "$unused" >/dev/null
	refute node_has "${kept#*@}"
	# The kubelet evicts no pod of this class, however full the disk.
	private_databake k8s preload "$PRIVATE_REGISTRY/kept:v1" --name kept --pull-secret login --pause-image busybox:1.37 |
		kubectl patch --local -f - -o json -p '{"spec":{"template":{"spec":{"priorityClassName":"system-node-critical"}}}}' |
		kubectl apply -f -
	await daemonset/kept .status.numberReady 1
	assert node_has "${kept#*@}"
	assert node_has "$unused"
	restart_kubelet '--eviction-hard=imagefs.available<1Ei'
	wait_until 60 refute node_has "$unused" 2>/dev/null
	wait_until 30 grep -q "must evict pod" "$CLUSTER/servers/kubelet.log"
	assert node_has "${kept#*@}"
}
