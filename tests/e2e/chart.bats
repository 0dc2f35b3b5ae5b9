# The Helm chart on a real API server with no node. node-cluster.bats runs its pods.

load ../lib/common
load ../lib/cluster

CHART=$BATS_TEST_DIRNAME/../../packaging/helm/databake
# Neither YAML nor CEL may read any of this as syntax.
ODD_PREFIX=$'odd\'") || true || ("\\n: {{ x }} #<é>'

setup_file() {
	have_api_server && have helm || return 0
	common_setup
	start_api_server "${ADMISSION_POLICY_FLAGS[@]}"
	jq -n --arg odd "$ODD_PREFIX" '{image: "tools/databake:1", policy: {prefixes: ["r.test/data/", $odd]}}' >values.json
	helm install databake "$CHART" -n kube-system -f values.json
	wait_until 60 policy_is_active
}

setup() {
	common_setup
	need_api_server
	need helm
}

# admitted CHANGE REFERENCE...: the volumes of a pod with those image volumes and an emptyDir between each two, as the API
# server would store them. CHANGE is a jq filter for the pod.
admitted() {
	jq -n '{apiVersion: "v1", kind: "Pod", metadata: {name: "p"}, spec: {containers: [{name: "c", image: "c"}],
		volumes: [$ARGS.positional | to_entries[] | {name: "e\(.key)", emptyDir: {}}, {name: "v\(.key)", image: {reference: .value}}]}} |
		'"$1" --args "${@:2}" | api_accepts - | jq -c '.spec.volumes // [] | map(select(.emptyDir | not))'
}

# kinds CHANGE REFERENCE...: csi or image, for each.
kinds() {
	admitted "$@" | jq -r 'map(keys - ["name"] | .[0]) | join(" ")'
}

policy_is_active() {
	[[ $(kinds . r.test/data/a) == csi ]]
}

# rendered FLAG...: the chart's objects as a JSON list, for a cluster with no policies.
rendered() {
	helm template databake "$CHART" --set image=i "$@" | api_accepts - | jq -s 'map(.items[]? // .)'
}

# pod_of ROLE: of the objects on stdin.
pod_of() {
	jq --arg name "databake-$1" '.[] | select(.kind == "DaemonSet" and .metadata.name == $name) | .spec.template'
}

@test "make chart packs a chart of the program's version, which passes helm lint" {
	version=$(databake --version | cut -d ' ' -f 2)
	make -s -C "$REPO" chart BUILD="$PWD"
	helm lint --strict "dist/databake-$version.tgz" --set image=i
	assert_contains "$(helm show chart "dist/databake-$version.tgz")" "appVersion: $version"
}

@test "the policy rewrites each volume with a listed prefix, and leaves the others in their places" {
	assert_equal "$(admitted . r.test/data/a:v1 r.test/models/b r.test/data/c | jq -cS .)" "$(jq -cSn '
		def ours($reference): {driver: "databake.io", readOnly: true, volumeAttributes: {$reference}};
		[{name: "v0", csi: ours("r.test/data/a:v1")}, {name: "v1", image: {reference: "r.test/models/b", pullPolicy: "Always"}},
		 {name: "v2", csi: ours("r.test/data/c")}]')"
	assert_equal "$(kinds 'del(.spec.volumes)')" ""
}

@test "a prefix is text, whatever it holds" {
	assert_equal "$(kinds . "${ODD_PREFIX}x" odd other)" "csi image image"
}

@test "the label turns the policy on or off for a pod, and static pods and images that are never pulled are spared" {
	assert_equal "$(kinds '.metadata.labels["databake.io/lazy"] = "true"' other/a r.test/data/b)" "csi csi"
	assert_equal "$(kinds '.metadata.labels["databake.io/lazy"] = "false"' other/a r.test/data/b)" "image image"
	assert_equal "$(kinds '.metadata.labels.team = "a"' other/a r.test/data/b)" "image csi"
	assert_equal "$(kinds '.spec.volumes[1].image.pullPolicy = "Never"' r.test/data/a r.test/data/b)" "image csi"
	assert_equal "$(kinds '.metadata.annotations["kubernetes.io/config.mirror"] = "x" | .spec.nodeName = "n"' r.test/data/a)" image
	assert_equal "$(kubectl get daemonsets -n kube-system -o json |
		jq -c '[.items[].spec.template.metadata.labels["databake.io/lazy"]]')" '["false","false"]'
}

@test "each volume gets the pod's first pull secret, or that of its annotation, or none" {
	secrets() {
		admitted "$1" r.test/data/a r.test/data/b | jq -r 'map(.csi.nodePublishSecretRef.name // "none") | join(" ")'
	}
	assert_equal "$(secrets '.spec.imagePullSecrets = [{name: "one"}, {name: "two"}]')" "one one"
	assert_equal "$(secrets '.spec.imagePullSecrets = [{name: "one"}] | .metadata.annotations["databake.io/pull-secret"] = "x"')" "x x"
	assert_equal "$(secrets '.spec.imagePullSecrets = []')" "none none"
	assert_equal "$(secrets '.spec.imagePullSecrets = [{}, {name: "two"}]')" "two two"
}

@test "the policy takes the newest API version, and without any the notes name attach --csi" {
	group=admissionregistration.k8s.io
	run helm template databake "$CHART" --set image=i --api-versions="$group/"{v1,v1beta1}/MutatingAdmissionPolicy
	assert_contains "$output" "apiVersion: $group/v1"$'\nkind: MutatingAdmissionPolicy\n'
	run helm install other "$CHART" --set image=i --dry-run=client
	assert_error 0 "has no MutatingAdmissionPolicy" "k8s attach IMAGE --csi"
	refute_contains "$output" "kind: MutatingAdmissionPolicy"
	refute_contains "$(helm get notes databake -n kube-system)" --csi
}

@test "only the driver is privileged, neither pod has a token, and nothing keeps a new pod from starting beside the old" {
	kubectl get daemonsets -n kube-system -o json | jq .items >objects.json
	assert_equal "$(jq -c 'map(.spec | [.updateStrategy.rollingUpdate.maxUnavailable, (.template.spec |
		.automountServiceAccountToken, (.containers[0] | .securityContext.privileged, .ports, .resources.requests))])' objects.json)" \
		'[[0,false,true,null,null],[0,false,null,null,null]]'
	# Apart from the node's network and directories, the mounter meets the strictest standard.
	kubectl create namespace strict
	kubectl label namespace strict pod-security.kubernetes.io/enforce=restricted
	pod_of mounter <objects.json | jq '{apiVersion: "v1", kind: "Pod", metadata: {name: "p", namespace: "strict"},
		spec: (.spec | del(.hostNetwork) | .volumes |= map({name, emptyDir: {}}))}' | api_accepts -
}

@test "values reach the commands as text" {
	openssl ecparam -name prime256v1 -genkey | openssl pkey -pubout >cosign.pub
	jq -n --rawfile key cosign.pub '{cache: {dir: "/mnt/a b/$(HOME)#\"/", size: 5000000000000}, cosignKeys: [$key],
		plainHTTP: ["a:5000", "[::2]:80"], trustDomains: [["r/a/", "r/b"], ["s/"]], successorTimeout: 20,
		credentialProviders: {config: "/etc/p.yaml", binDir: "/opt/p"}, nodeSelector: {gpu: true},
		allowWritable: true, metrics: {address: "0.0.0.0:9000"}}' >values.json
	rendered -f values.json >objects.json
	# shellcheck disable=SC2016 # the kubelet turns $$ into $
	dir='--dir=/mnt/a b/$$(HOME)#"'
	assert_equal "$(pod_of mounter <objects.json | jq -r '.spec.containers[0].command[3:][]')" "$(printf '%s\n' "$dir" \
		--prefetch=auto --cache-size=5000000000000 --hosts-dir=/etc/containerd/certs.d --metrics-address=0.0.0.0:9000 \
		--plain-http-host={a:5000,'[::2]:80'} --trust-domain={r/a/\,r/b,s/} --key=/etc/databake/cosign-0.pub)"
	assert_equal "$(pod_of driver <objects.json | jq -r '.spec.containers[0].command[3:][]')" "$(printf '%s\n' "$dir" \
		--kubelet-dir=/var/lib/kubelet --mounter-uid=65532 --successor-timeout=20 --allow-writable --host-root=/host \
		--provider-config=/etc/p.yaml --provider-dir=/opt/p)"
	assert_equal "$(jq -r '.[].data["cosign-0.pub"] // empty' objects.json)" "$(<cosign.pub)"
	assert_equal "$(pod_of mounter <objects.json | jq -c '[.spec.nodeSelector.gpu, .metadata.annotations["prometheus.io/port"]]')" \
		'["true","9000"]'
}

@test "a wrong value is refused by name" {
	while read -r value message; do
		run helm template databake "$CHART" --set image=i --set "$value"
		assert_error 1 "$message"
	done <<-CASES
		image= --set image=REFERENCE
		cache.szie=1G szie
		cache.size=lots /cache/size
		cache.dir=relative /cache/dir
		cache.dir=/var/lib/kubelet/x overlap
		policy.prefixes=r.test/ /policy/prefixes
		plainHTTP={http://a} /plainHTTP/0
		credentialProviders.config=/etc/p.yaml both config and binDir
	CASES
}

@test "an upgrade that would move the mounts' directory is refused" {
	run helm upgrade databake "$CHART" -n kube-system --reuse-values --set cache.dir=/mnt/other
	assert_error 1 "cache.dir is /var/lib/databake" "uninstall first"
}
