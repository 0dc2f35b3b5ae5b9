# `k8s check` against a real API server. Its nodes are records with no kubelet behind them; cluster.bats has a real one.

load ../lib/common
load ../lib/registry
load ../lib/cluster

# node NAME RUNTIME [KUBELET] [DISK] [KERNEL] [TAINT]: its label `case` is its name, less any final number.
node() {
	cat <<-YAML
		---
		apiVersion: v1
		kind: Node
		metadata: {name: $1, labels: {case: ${1%-[0-9]}}}
		spec: {taints: [{key: ${6:-nvidia.com/gpu}, effect: NoSchedule}]}
		status:
		  capacity: {ephemeral-storage: ${4:-100Gi}}
		  nodeInfo: {containerRuntimeVersion: "$2", kubeletVersion: ${3:-v1.36.0}, kernelVersion: "${5:-6.8.0-45-generic}"}
	YAML
}

setup_file() {
	have_api_server || return 0
	common_setup
	start_api_server
	{
		for number in 1 2 3 4 5; do
			node "old-$number" containerd://1.7.27 v1.36.0 "10${number}Gi"
		done
		node good containerd://2.4.0
		node two-zero containerd://2.0.5-k3s1
		node two-one containerd://2.1.9+ds1
		node two-two containerd://2.2.7
		node mended containerd://2.2.8
		node two-three containerd://2.3.4 v1.36.0 100Gi 5.15.0
		node crio-old cri-o://1.30.4 v1.30.4
		node crio cri-o://1.32.1 v1.35.0 4000k
		node docker docker://27.1.1
		node tight containerd://2.4.0 v1.36.0 4000k
		node tiny containerd://2.4.0 v1.36.0 2000Ki
		node control containerd://1.6.0 v1.36.0 1Gi 6.8.0 node-role.kubernetes.io/control-plane
	} | kubectl create --validate=false -f - >/dev/null
	mkdir -p data/train
	head -c 1000000 /dev/urandom >data/train/a.bin
	databake build data -o layout -t v1 -q
	databake build data -o layout -t squash --format squashfs -q
	export LAYOUT=oci:$PWD/layout
}

setup() {
	common_setup
	need_api_server
}

check() {
	run --separate-stderr databake k8s check --json "$@"
}

# Writes ./NAME.conf, in which the context NAME is a user with no rights but those given to it.
config_of() {
	cp "$KUBECONFIG" "$1.conf"
	sed -i -e "s/^users: \[\(.*\)admin\(.*\)}}\]/users: [\1admin\2}}, \1$1\2, as: $1}}]/" \
		-e "s/^contexts: \[/&{name: $1, context: {cluster: test, user: $1}}, /" "$1.conf"
}

schema_is_published() {
	kubectl get --raw "/openapi/v3/apis/$1" 2>/dev/null | jq -e "$2" >/dev/null
}

@test "a cluster that is ready passes, and keeps no trace of the check" {
	run databake k8s check "$LAYOUT:v1" -l case=good
	assert_success
	assert_contains "$output" "keeps image volumes"
	assert_contains "$output" "ok         containerd 2.4.0 has image volumes (on good)"
	assert_contains "$output" "two versions fit"
	assert_contains "$output" "0 problems, 0 warnings, 0 not checked"
	assert_equal "$(kubectl get pods -A -o name)" ""
}

@test "with the gate off, the API server drops the volume in silence and check says so" {
	start_api_server --feature-gates ImageVolume=false
	stored=$(api_accepts "$REPO/examples/kubernetes/pod.yaml")
	assert_equal "$(jq -c '[.spec.volumes[]?.image | values]' <<<"$stored")" "[]"
	check
	assert_status 3
	assert_contains "$(finding gate)" "problem: the ImageVolume gate is off"
	assert_contains "$(finding nodes)" "unchecked: "
}

@test "each runtime is judged by its version, and the control plane's is left out" {
	check
	assert_status 3
	assert_equal "$(finding runtime old-4)" "problem: containerd 1.7.27 is too old for image volumes"
	assert_contains "$(finding runtime two-zero)" "problem: containerd 2.0.5-k3s1 is too old"
	assert_contains "$(finding runtime two-one)" "ok: "
	assert_contains "$(finding runtime crio-old)" "problem: CRI-O 1.30.4 is too old"
	assert_contains "$(finding kubelet crio-old)" "problem: kubelet v1.30.4 has no image volumes"
	assert_contains "$(finding kubelet crio)" "unchecked: the kubelet's ImageVolume gate, which is on by default"
	assert_contains "$(finding sub-path crio)" "warning: CRI-O 1.32.1 ignores subPath"
	assert_contains "$(finding runtime docker)" "unchecked: "
	assert_equal "$(finding sub-path two-three)$(finding runtime control)" ""
	run databake k8s check -l case=old
	assert_error 3 "(on old-1, old-2, old-3 and 2 more)" "hint: upgrade to containerd 2.2" "1 problem,"
}

@test "subPath on containerd 2.1 is a warning, and a problem for a job that uses it" {
	check -l case=two-one
	assert_success
	assert_contains "$(finding sub-path)" "warning: containerd 2.1.9+ds1 ignores subPath"
	check "$LAYOUT:v1" -l case=two-one --sub-path train
	assert_status 3
	assert_contains "$(finding sub-path)" "problem: "
	check "$LAYOUT:v1" --sub-path train/a.bin
	assert_error 1 "only directories"
	check "$LAYOUT:v1" --sub-path trian
	assert_error 1 "--sub-path" trian
}

@test "a node needs space for two versions, and containerd keeps each twice" {
	check "$LAYOUT:v1" -l 'case in (good, tight, tiny, crio)'
	assert_status 3
	assert_contains "$(finding disk good)" "ok: two versions fit: each takes 2.0 MB"
	assert_contains "$(finding disk crio)" "ok: two versions fit: each takes 1.0 MB, and images may fill 3.4 MB"
	assert_contains "$(finding disk tight)" "problem: one version fits but two do not"
	assert_contains "$(finding disk tiny)" "problem: the dataset does not fit"
}

@test "a filesystem tag is checked against the runtime and the kernel" {
	check "$LAYOUT:v1-erofs" -l 'case in (good, two-one, two-two, mended, two-three, crio)'
	assert_status 3
	assert_equal "$(finding erofs good)" ""
	assert_contains "$(finding image)" "unchecked: containerd's EROFS snapshotter"
	assert_contains "$(finding erofs two-one)" "problem: containerd 2.1 refuses layers"
	assert_contains "$(finding erofs two-two)" "problem: image volumes fail on the EROFS snapshotter of containerd 2.2.0"
	assert_equal "$(finding erofs mended)" "problem: containerd 2.2 refuses layers of type application/vnd.erofs.layer.v1"
	assert_contains "$(finding erofs two-three)" "problem: image volumes fail"
	assert_contains "$(finding erofs two-three)" "problem: Linux 5.15.0 cannot mount"
	assert_contains "$(finding erofs crio)" "problem: CRI-O mounts no EROFS"
	check "$LAYOUT:squash-squashfs" -l case=good
	assert_status 3
	assert_contains "$(finding image)" "problem: no container runtime mounts SquashFS"
}

@test "more layers than CRI-O has mounted are a warning there, and more than the kernel stacks a problem" {
	mkdir data
	head -c $((501 * 4000)) /dev/zero | split -b 4000 -a 3 -d - data/
	databake build data -o many --format tar --layer-size 4KiB -q
	databake build data -o some --format tar --layer-size 4KiB -q --include '0*' --include '1[0-2]*'
	check oci:some -l 'case in (good, crio)'
	assert_equal "$(finding image)" "warning: the image has 130 layers, and CRI-O has failed on more than 128"
	assert_equal "$(finding image good)" ""
	check oci:many -l case=good
	assert_status 3
	assert_equal "$(finding image)" "problem: the image has 501 layers, and the kernel stacks at most 500"
}

@test "a user with no rights is told what could not be checked, until the namespace is theirs" {
	config_of guest
	check --kubeconfig guest.conf --context guest
	assert_success
	assert_matches "$(finding gate)" "^unchecked: .*off by default.*cannot create resource"
	assert_matches "$(finding nodes)" "^unchecked: .*cannot list resource"
	assert_equal "$(jq -c '[.problems, .unchecked]' <<<"$output")" "[0,3]"
	kubectl create --validate=false -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {pod-security.kubernetes.io/enforce: restricted}}},
		 {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: guest, namespace: ml},
		  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: guest}]}]}
	YAML
	check --kubeconfig guest.conf --context guest -n ml
	assert_contains "$(finding gate)" "ok: "
}

@test "a policy that refuses image volumes is a problem, and is quoted" {
	kubectl create --validate=false -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: v1, kind: Namespace, metadata: {name: strict}},
		 {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: volumes},
		  spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
		   validations: [{expression: "request.namespace != 'strict' || !has(object.spec.volumes)", message: not on our list}]}},
		 {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: volumes},
		  spec: {policyName: volumes, validationActions: [Deny]}}]}
	YAML
	wait_until 30 refute kubectl -n strict create --dry-run=server -f "$REPO/examples/kubernetes/pod.yaml"
	check -n strict -l case=good
	assert_status 3
	assert_matches "$(finding gate)" "^problem: .*not on our list"
}

@test "a CRD that prunes the image field is found, even by a user who may not read CRDs" {
	config_of guest
	install_crd pytorchjobs-v1.8.1 trainjobs-v2.1.0
	wait_until 30 schema_is_published kubeflow.org/v1 .paths
	wait_until 30 schema_is_published trainer.kubeflow.org/v1alpha1 .paths
	stored=$(kubectl create --dry-run=server --validate=false -o json -f "$REPO/examples/kubernetes/pytorchjob.yaml")
	assert_equal "$(jq -c .spec.pytorchReplicaSpecs.Master.template.spec.volumes <<<"$stored")" '[{"name":"dataset"}]'
	check --kubeconfig guest.conf --context guest
	assert_status 3
	assert_contains "$(finding crd)" "problem: the CRD of PyTorchJob (kubeflow.org/v1) prunes"
	assert_contains "$(finding crd)" "ok: the CRD of TrainJob (trainer.kubeflow.org/v1alpha1) keeps"

	install_crd pytorchjobs-v1.9.3
	wait_until 30 schema_is_published kubeflow.org/v1 'any(..; .emptyDir? and .image?)'
	api_accepts "$REPO/examples/kubernetes/pytorchjob.yaml"
	check -l case=good
	assert_success
	assert_contains "$(finding crd)" "ok: the CRD of PyTorchJob"
}

@test "the node driver is advised where it is missing, and takes the runtime's place where a policy or --csi says so" {
	need docker-registry
	start_api_server --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true
	{ node with containerd://1.7.27 v1.36.0 1Ki 5.15.0 && node without containerd://1.7.27; } | kubectl create --validate=false -f -
	check
	assert_contains "$(jq -r '.findings[] | select(.check == "driver") | .hint' <<<"$output")" "Helm chart"
	check --csi
	assert_status 3
	assert_contains "$(finding driver)" "problem: the node driver is not installed"

	kubectl create --validate=false -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: databake.io}, spec: {volumeLifecycleModes: [Ephemeral]}},
		 {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: with}, spec: {drivers: [{name: databake.io, nodeID: a}]}},
		 {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: without}, spec: {drivers: [{name: not.databake.io, nodeID: b}]}}]}
	YAML
	check -l case=with
	assert_status 3
	assert_contains "$(finding policy)" "warning: no policy gives image volumes"
	check --csi
	assert_equal "$(jq -c '[.findings[] | select(.status == "problem") | .check, .nodes]' <<<"$output")" '["driver-nodes",["without"]]'
	assert_contains "$(finding driver-kernel with)" "warning: Linux 5.15.0"

	start_registry
	databake push -q "$LAYOUT:v1" "$REGISTRY/chosen:v1"
	databake push -q "$LAYOUT:v1" "$REGISTRY/other:v1"
	kubectl create --validate=false -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicy, metadata: {name: lazy},
		  spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
		   reinvocationPolicy: Never, failurePolicy: Ignore, matchConditions: [{name: chosen, expression:
		    "object.spec.volumes[0].image.reference.contains('/chosen:') || 'databake.io/lazy' in object.metadata.labels"}],
		   mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/volumes/0',
		    value: Object.spec.volumes{name: 'dataset', csi: Object.spec.volumes.csi{driver: 'databake.io'}}}]"}}]}},
		 {apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: lazy},
		  spec: {policyName: lazy}}]}
	YAML
	wait_until 60 databake k8s check "$REGISTRY/chosen:v1" -l case=with
	check "$REGISTRY/other:v1" -l case=with
	assert_status 3
	assert_contains "$(finding policy)" "warning: a policy gives this image to the node driver only in pods with the label"
}

@test "a cluster that cannot be asked is a failure that names the cause" {
	check --context nowhere
	assert_error 1 "ask the cluster" nowhere "--context"
	sed "s/127.0.0.1:[0-9]*/127.0.0.1:$(free_port)/" "$KUBECONFIG" >down.conf
	check --kubeconfig down.conf
	assert_error 1 "was refused"
	sed 's/token: [^}]*/token: expired/' "$KUBECONFIG" >expired.conf
	check --kubeconfig expired.conf
	assert_error 1 "logged in"
	run -1 env PATH=/nonexistent "$DATABAKE" k8s check
	assert_error 1 "install kubectl"
}
