# The node driver on a real cluster, from one `helm install` to `helm uninstall`, which is the last test. Every pod runs in a
# namespace that enforces `restricted`. Kubeflow's operator is not there: a pod is made of the job's template.

load ../lib/common
load ../lib/registry
load ../lib/cluster
load ../lib/driver
load ../lib/build
load ../lib/packages

IDX_FILES=/usr/share/datasets/fashion-mnist

# An image with PyTorch would take a gigabyte. This one holds the scripts, and its pods get this machine's /usr from a claim.
push_python_image() {
	mkdir -p python/{etc,usr}
	mkdir -m 1777 python/tmp
	ln -s -t python usr/{bin,lib,lib64}
	cp -a /etc/{alternatives,ld.so.cache} python/etc
	cp "$REPO/examples/fashion-mnist/train.py" "$REPO/tests/tools/steady_reader.py" python
	tar -C python -cf python.tar .
	crane append --oci-empty-base -f python.tar -t "$REGISTRY/library/python:3"
	crane mutate --set-platform "linux/$(dpkg --print-architecture)" --env PATH=/usr/bin "$REGISTRY/library/python:3"
}

push_datasets() {
	python3 "$REPO/examples/fashion-mnist/write_images.py" fashion
	databake build -q fashion -t "$REGISTRY/data/fashion:v1" --push
	make_files "$DATA" 100 50000
	databake build -q "$DATA" -t "$REGISTRY/data/small:v1" --push --layer-size 1M
	python3 "$REPO/tests/tools/steady_reader.py" steady --write
	databake build -q steady -t "$REGISTRY/data/steady:v1" --push --layer-size 2M
}

setup_file() {
	have_cluster && have "$IDX_FILES" /dev/fuse || return 0
	common_setup
	export DATA=$PWD/data
	start_registry
	push_datasets 3>&- &
	start_cluster
	kubectl create -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: v1, kind: PersistentVolume, metadata: {name: usr}, spec: {hostPath: {path: /usr},
		  claimRef: {name: usr, namespace: default}, capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany]}},
		 {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: usr}, spec: {volumeName: usr,
		  resources: {requests: {storage: 1Gi}}, accessModes: [ReadOnlyMany]}}]}
	YAML
	kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
	start_private_registry
	CONTAINERD_SETTINGS=$(containerd_settings)
	DATABAKE_IMAGE=$(push_databake_image "$REGISTRY/databake:test")
	export CONTAINERD_SETTINGS DATABAKE_IMAGE
	helm install databake "$CHART" -n kube-system --set "image=$DATABAKE_IMAGE" \
		--set "policy.prefixes={$REGISTRY/data/,$PRIVATE_REGISTRY/data/}"
	install_crd pytorchjobs-v1.9.3
	push_python_image
	wait_until 300 crane digest "$REGISTRY/data/steady:v1" &>/dev/null
	await_driver || { explain >&2 && false; }
	wait_until 60 policy_rewrites "$REGISTRY/data/small:v1"
}

setup() {
	common_setup
	need_cluster
	need "$IDX_FILES" /dev/fuse
}

explain() {
	kubectl get pods -A
	kubectl get events -A --field-selector type=Warning,reason!=MissingClusterDNS
	kubectl get pods -o name | xargs -rn 1 kubectl logs --all-containers --prefix --tail 15 || true
	driver_logs | tail -n 60
}

teardown() {
	[[ -n ${DATABAKE_IMAGE:-} ]] || return 0
	[[ -n ${BATS_TEST_COMPLETED:-} ]] || explain
	kubectl delete pods --all --wait=false
}

teardown_file() {
	stop_cluster
	stop_servers
}

containerd_settings() {
	find "$CLUSTER/containerd.toml" "$CLUSTER/hosts" -type f -exec sha256sum {} + | sort
}

# write_job REFERENCE [CHANGE]: ./job.yaml, a PyTorchJob with an ordinary image volume that runs the example pod's script.
# CHANGE is a jq filter for the pod's spec, where `python(ARGUMENTS)` runs Python instead.
write_job() {
	kubectl create --dry-run=client --validate=false -o json -f "$REPO/examples/kubernetes/pod.yaml" |
		jq --arg reference "$1" '
			def python($arguments): .volumes += [{name: "usr", persistentVolumeClaim: {claimName: "usr", readOnly: true}}] |
				.containers[0] |= (.image = "python:3" | .command = ["python3", "-B"] + $arguments |
					.volumeMounts += [{name: "usr", mountPath: "/usr"}]);
			.spec | .volumes[0].image.reference = $reference | .terminationGracePeriodSeconds = 1 |
			.securityContext.seccompProfile.type = "RuntimeDefault" |
			.containers[0] += {name: "pytorch", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}}} |
			'"${2:-.}"' | {apiVersion: "kubeflow.org/v1", kind: "PyTorchJob", metadata: {name: "train"},
				spec: {pytorchReplicaSpecs: {Worker: {template: {spec: .}}}}}' |
		kubectl create --dry-run=client --validate=false -o yaml -f - >job.yaml
}

# assert_prints POD OUTPUT
assert_prints() {
	await_end "$1"
	assert_equal "$(kubectl logs "$1")" "$2"
}

await_end() {
	kubectl wait --for 'jsonpath={.status.containerStatuses[0].state.terminated}' --timeout 180s "pod/$1" >/dev/null
}

has_event() {
	kubectl get events --field-selector "involvedObject.name=$1,reason=FailedMount" -o jsonpath='{.items[*].message}' >event
	[[ -s event ]] || { sleep 0.3 && false; }
}

# metric NAME REPOSITORY: its sum, at the chart's default address.
metric() {
	in_cluster curl -fsS http://127.0.0.1:9753/metrics |
		awk -v start="$1{image=\"$REGISTRY/$2" 'index($0, start) == 1 { sum += $NF } END { printf "%d\n", sum }'
}

# start_reader NAME: a pod of steady_reader.py. Sets ROUNDS, the file that grows while it reads.
start_reader() {
	write_job "$REGISTRY/data/steady:v1" 'python(["/steady_reader.py", "/data"])'
	await persistentvolumeclaim/usr .status.phase Bound
	start_worker "$1"
	await "pod/$1" .status.phase Running
	ROUNDS=/proc/$(pid_of "pod/$1" container)/root/dev/shm/rounds
	wait_until 60 on_node test -s "$ROUNDS"
}

rounds_exceed() {
	(($(on_node stat -c %s "$ROUNDS") > $1))
}

# The reader makes two more rounds, once the kernel has forgotten every name that is not in use. A remount does that for one
# filesystem, where drop_caches would for the whole machine.
assert_reads_on() {
	local mount
	for mount in $(driver_mounts | awk '$2 ~ "^/var/lib/databake/" { print $2 }'); do
		on_node mount -i -o remount,ro "$mount" || [[ $(driver_mounts) != *"$mount"* ]]
	done
	wait_until 60 rounds_exceed $(($(on_node stat -c %s "$ROUNDS") + 2))
}

stop_reader() {
	on_node touch "${ROUNDS%/*}/stop"
	assert_prints "$1" "no error and no wrong byte"
}

@test "a PyTorchJob's pod with an ordinary image volume trains on Fashion-MNIST, which containerd never pulls" {
	need_python_module torchvision
	write_job "$REGISTRY/data/fashion:v1" 'python(["/train.py", "/data", "--workers=2", "--batches=30"])'
	await persistentvolumeclaim/usr .status.phase Bound
	start_worker train
	await_end train
	assert_matches "$(kubectl logs train)" \
		$'train: 60000 images in 10 classes\ntest: 10000 images in 10 classes\nepoch 1: accuracy [678][0-9]\\.'
	refute_contains "$(on_node ctr -n k8s.io images ls -q)" fashion
	assert_equal "$(containerd_settings)" "$CONTAINERD_SETTINGS"
}

@test "subPath shows one directory" {
	write_job "$REGISTRY/data/small:v1" '.containers[0].volumeMounts[0].subPath = "class3"'
	start_worker part
	assert_prints part "$(expected_pod_output "$DATA/class3")"
}

@test "a pull secret opens a private registry, and a pod without it gets an event with the hint" {
	write_job "$PRIVATE_REGISTRY/data/small:v1" '.imagePullSecrets = [{name: "login"}]'
	start_worker allowed
	assert_prints allowed "$(expected_pod_output "$DATA")"
	write_job "$PRIVATE_REGISTRY/data/small:v1"
	start_worker refused
	wait_until 60 has_event refused
	assert_matches "$(<event)" "$PRIVATE_REGISTRY/v2/data/small.*401.*hint: .*[Ss]ecret"
	assert_equal "$(kubectl get pod refused -o jsonpath='{.status.phase}')" Pending
}

@test "another tool's tar.gz image is served, and the log says that it was pulled whole" {
	tar -C "$DATA" -cf layer.tar .
	crane append --oci-empty-base -f layer.tar -t "$REGISTRY/data/foreign:v1"
	write_job "$REGISTRY/data/foreign:v1"
	start_worker foreign
	assert_prints foreign "$(expected_pod_output "$DATA")"
	assert_contains "$(driver_logs mounter | grep data/foreign)" whole
}

@test "k8s check sees the driver, and which images the policy gives to it" {
	run in_cluster databake k8s check --json "$REGISTRY/data/small:v1"
	assert_success
	assert_equal "$(finding driver)" "ok: the node driver is installed"
	assert_matches "$(finding driver-nodes node)" "^ok: .*registered"
	assert_matches "$(finding policy)" "^ok: a policy gives"
	run in_cluster databake k8s check --json "$REGISTRY/library/python:3"
	assert_matches "$(finding policy)" "^warning: .*only in pods with the label"
}

@test "k8s preload --csi is ready when the cache has the data, and a pod of k8s attach --csi then fetches none" {
	crane copy "$REGISTRY/data/small:v1" "$REGISTRY/unlisted:v1"
	databake k8s preload "$REGISTRY/unlisted:v1" --csi | kubectl create -f - -o name >created
	kubectl rollout status --timeout 120s "$(<created)"
	preloaded=$(metric databake_fetched_bytes_total unlisted)
	assert test "$preloaded" -ge 5000000
	write_job none 'del(.volumes, .containers[0].volumeMounts)'
	databake k8s attach "$REGISTRY/unlisted:v1" -f job.yaml -i --csi
	start_worker attached
	assert_prints attached "$(expected_pod_output "$DATA")"
	assert test "$(metric databake_fetched_bytes_total unlisted)" -lt $((preloaded + 50000))
	kubectl delete --wait=false "$(<created)"
}

@test "training outlives kill -9 of each process, an upgrade of both, and new kubelet and containerd" {
	start_reader steady
	for role in mounter driver; do
		pod=$(driver_pods "$role")
		on_node kill -s KILL "$(pid_of "$pod" container -n kube-system)"
		await "$pod" '.status.containerStatuses[0].restartCount' 1 -n kube-system
		await "$pod" '.status.containerStatuses[0].ready' true -n kube-system
		assert_reads_on
	done

	old=$(driver_pods)
	crane mutate --label version=next "$DATABAKE_IMAGE" -t "$REGISTRY/databake:next"
	helm upgrade databake "$CHART" -n kube-system --reuse-values --set "image=$REGISTRY/databake:next"
	await_driver
	refute grep -Fx "$old" <(driver_pods)
	assert_reads_on

	restart_containerd
	restart_kubelet
	assert_reads_on
	write_job "$REGISTRY/data/small:v1"
	start_worker later
	assert_prints later "$(expected_pod_output "$DATA")"
	stop_reader steady
}

@test "with a cosign key in the values, only a signed image is mounted" {
	need cosign
	# The cluster's network has no way out, so cosign cannot reach the public services that it would use by default.
	export COSIGN_PASSWORD=''
	in_cluster cosign generate-key-pair
	in_cluster cosign sign --key cosign.key --use-signing-config=false --tlog-upload=false \
		"$(crane digest --full-ref "$REGISTRY/data/steady:v1")"
	helm upgrade databake "$CHART" -n kube-system --reuse-values --set-file 'cosignKeys[0]=cosign.pub'
	await_driver
	write_job "$REGISTRY/data/small:v1"
	start_worker unsigned
	write_job "$REGISTRY/data/steady:v1"
	start_worker signed
	assert_prints signed "$(expected_pod_output "${DATA%/*}/steady")"
	wait_until 60 has_event unsigned
	assert_matches "$(<event)" "data/small.*sign"
}

@test "uninstall lets a running pod finish, and leaves no mount" {
	start_reader last
	helm uninstall databake -n kube-system
	for pod in $(driver_pods); do
		kubectl wait -n kube-system --for 'jsonpath={.metadata.deletionTimestamp}' --timeout 60s "$pod"
	done
	wait_until 60 refute policy_rewrites "$REGISTRY/data/small:v1" 2>/dev/null
	assert_reads_on
	stop_reader last
	kubectl delete pods --all --timeout 60s
	wait_until 60 driver_pods_number 0
	assert_equal "$(driver_mounts)" ""
	assert_equal "$(kubectl get csidrivers,mutatingadmissionpolicies,daemonsets -A -o name)" ""
}
