# A real Kubernetes cluster, one for all the tests of a file. Load it after common.
#
#   setup_file                          setup                 teardown_file
#   have_api_server || return 0         need_api_server       (the default)
#   start_api_server
#
#   have_cluster || return 0            need_cluster          stop_cluster; stop_servers
#   start_registry; start_cluster
#
# Either way `kubectl` and `helm` then talk to it, as its administrator. `--as NAME` gives a user with no rights.

# shellcheck source=tests/lib/node.bash
source "$REPO/tests/lib/node.bash"

NODE_ADDRESS=192.0.2.2
# shellcheck disable=SC2034 # tests/tools/node.sh reads it
API_SERVICE_ADDRESS=203.0.113.1
CNI_PLUGINS=/usr/lib/cni
API_SERVER_TOOLS=(etcd kube-apiserver kubectl jq openssl)
CLUSTER_TOOLS=("${API_SERVER_TOOLS[@]}" kube-controller-manager kube-scheduler kubelet docker-registry crane busybox
	helm htpasswd nsenter setpriv "$CNI_PLUGINS/ptp" "${NODE_TOOLS[@]}")
# Kubernetes 1.34 serves MutatingAdmissionPolicy only with these.
# shellcheck disable=SC2034 # tests/tools/node.sh reads it
ADMISSION_POLICY_FLAGS=(--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true)

# Without a configuration kubectl would try localhost:8080, or the cluster that the tests themselves run in.
export KUBERNETES_MASTER=unset://kubernetes
unset KUBERNETES_SERVICE_HOST

use_cluster() {
	export CLUSTER=$1 KUBECONFIG=$1/kubeconfig KUBECACHEDIR=$1/kubectl-cache PATH=$1/bin:$PATH
}
# bats loads its libraries again for each test.
[[ -z ${CLUSTER:-} ]] || use_cluster "$CLUSTER"

have_api_server() {
	have "${API_SERVER_TOOLS[@]}"
}

need_api_server() {
	need "${API_SERVER_TOOLS[@]}"
}

have_cluster() {
	((EUID == 0)) && have "${CLUSTER_TOOLS[@]}"
}

need_cluster() {
	need_root
	need "${CLUSTER_TOOLS[@]}"
}

api_server_is_ready() {
	curl -fs -o /dev/null --cacert "$CLUSTER/api/apiserver.crt" -H "Authorization: Bearer $2" "$1/readyz" ||
		{ sleep 0.3 && false; }
}

launch_api_server() {
	local dir port etcd_port token=test-$SRANDOM$SRANDOM
	dir=$(scope_dir)
	port=${API_PORT:-$(free_port)}
	etcd_port=$(free_port)
	mkdir -p "$dir/api"
	use_cluster "$dir"
	openssl ecparam -name prime256v1 -genkey -noout -out "$dir/api/accounts.key"
	echo "$token,admin,admin,system:masters" >"$dir/api/tokens.csv"
	cat >"$KUBECONFIG" <<-YAML
		apiVersion: v1
		kind: Config
		clusters: [{name: test, cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$dir/api/apiserver.crt"}}]
		users: [{name: admin, user: {token: $token}}]
		contexts: [{name: test, context: {cluster: test, user: admin}}]
		current-context: test
	YAML
	start_server etcd "$etcd_port" etcd --data-dir "$dir/api/etcd" --unsafe-no-fsync --log-level warn \
		--{listen,advertise}-client-urls="http://127.0.0.1:$etcd_port" --listen-peer-urls "http://127.0.0.1:$(free_port)"
	# GOGC and the two features turned off trade memory and scale for processor time.
	start_server apiserver "$port" env GOGC=400 kube-apiserver --etcd-servers "http://127.0.0.1:$etcd_port" \
		--{bind,advertise}-address=127.0.0.1 --secure-port "$port" --cert-dir "$dir/api" \
		--endpoint-reconciler-type none --service-cluster-ip-range 203.0.113.0/24 \
		--token-auth-file "$dir/api/tokens.csv" --authorization-mode RBAC --service-account-issuer https://test.invalid \
		--service-account-{key,signing-key}-file="$dir/api/accounts.key" --allow-privileged \
		--watch-cache=false --enable-priority-and-fairness=false --feature-gates ImageVolume=true "$@"
	wait_until 180 api_server_is_ready "https://127.0.0.1:$port" "$token"
}

# start_api_server [FLAG...]: etcd and kube-apiserver alone, on loopback. It needs no root, and runs no pod.
start_api_server() {
	launch_api_server --disable-admission-plugins ServiceAccount "$@"
}

# in_cluster COMMAND...: runs it on the cluster's network.
in_cluster() {
	nsenter --net="/proc/$CLUSTER_PID/ns/net" "$@"
}

# on_node COMMAND...: runs it where it also sees the node's mounts and processes.
on_node() {
	nsenter --target "$CLUSTER_PID" --net --mount --pid="/proc/$CLUSTER_PID/ns/pid_for_children" "$@"
}

# restart_kubelet [FLAG]
restart_kubelet() {
	echo "kubelet ${1:-}" >"$CLUSTER/restart"
	wait_until 30 test ! -e "$CLUSTER/restart"
	wait_until 60 in_cluster curl -fso /dev/null http://127.0.0.1:10248/healthz
}

restart_containerd() {
	echo containerd >"$CLUSTER/restart"
	wait_until 90 test ! -e "$CLUSTER/restart"
	on_node ctr version >/dev/null
}

# await OBJECT FIELD VALUE [FLAG...]
await() {
	kubectl wait --for "jsonpath={$2}=$3" --timeout 120s "$1" "${@:4}" >/dev/null
}

# pid_of POD container|initContainer [FLAG...]: of the first one, on the node.
pid_of() {
	local id
	id=$(kubectl get "$1" -o "jsonpath={.status.$2Statuses[0].containerID}" "${@:3}")
	on_node runc --root /run/containerd/runc/k8s.io state "${id##*/}" | jq .pid
}

# The test's registry once more, inside the cluster, with TLS and a password. Exports PRIVATE_REGISTRY, its PRIVATE_PID
# and PRIVATE_CA. The Secret `login` opens it, as does DOCKER_CONFIG=$PRIVATE_LOGIN.
start_private_registry() {
	local dir=$CLUSTER/private password=pw-$SRANDOM
	export PRIVATE_REGISTRY=$NODE_ADDRESS:5443 PRIVATE_CA=$dir/ca.pem PRIVATE_LOGIN=$dir
	mkdir -p "$dir" "$CLUSTER/hosts/$PRIVATE_REGISTRY"
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=registry \
		-addext "subjectAltName=IP:$NODE_ADDRESS" -keyout "$dir/key.pem" -out "$PRIVATE_CA" 2>/dev/null
	htpasswd -Bbc -C 4 "$dir/htpasswd" baker "$password" 2>/dev/null
	cp "$PRIVATE_CA" "$CLUSTER/hosts/$PRIVATE_REGISTRY"
	printf 'server = "https://%s"\nca = "ca.pem"\n' "$PRIVATE_REGISTRY" >"$CLUSTER/hosts/$PRIVATE_REGISTRY/hosts.toml"
	start_background private nsenter --net="/proc/$CLUSTER_PID/ns/net" env -i "REGISTRY_HTTP_ADDR=$PRIVATE_REGISTRY" \
		"REGISTRY_HTTP_TLS_CERTIFICATE=$PRIVATE_CA" "REGISTRY_HTTP_TLS_KEY=$dir/key.pem" \
		REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$dir/htpasswd" \
		"$(command -v docker-registry)" serve "${REGISTRY_ROOT%/*}/config.yml"
	export PRIVATE_PID=$SERVER_PID
	kubectl create secret docker-registry login --docker-server "$PRIVATE_REGISTRY" --docker-username baker \
		--docker-password "$password" -o jsonpath='{.data.\.dockerconfigjson}' | base64 -d >"$dir/config.json"
	wait_until 60 in_cluster curl -so /dev/null --cacert "$PRIVATE_CA" "https://$PRIVATE_REGISTRY/v2/"
}

cluster_is_up_or_gone() {
	[[ -e $CLUSTER/ready ]] || process_has_ended "$CLUSTER_PID" || { sleep 0.2 && false; }
}

# Adds the controller manager, the scheduler and a node, all in namespaces of their own. Whatever host an image names,
# the node pulls it from the test's registry, which pods reach as POD_REGISTRY. It has busybox:1.37.
start_cluster() {
	local dir client
	dir=$(scope_dir)/cluster
	mkdir -p "$dir"
	push_busybox >/dev/null
	start_background cluster setpriv --pdeathsig KILL "${NEW_NODE[@]}" "$dir" overlayfs serve_cluster
	export CLUSTER_PID=$SERVER_PID POD_REGISTRY=$NODE_ADDRESS:${REGISTRY#*:}
	use_cluster "$dir"
	if ! wait_until 300 cluster_is_up_or_gone || [[ ! -e $dir/ready ]]; then
		tail -n 15 "$SERVER_LOG" "$dir"/servers/*.log >&2
		return 1
	fi
	mkdir "$dir/bin"
	for client in "$(command -v kubectl)" "$(command -v helm)"; do
		printf '#!/bin/sh\nexec nsenter --net=/proc/%d/ns/net %q "$@"\n' "$CLUSTER_PID" "$client" >"$dir/bin/${client##*/}"
	done
	chmod +x "$dir"/bin/*
	hash -r
}

# Lets the node delete its control groups, which a signal would leave behind.
stop_cluster() {
	[[ -n ${CLUSTER_PID:-} ]] || return 0
	touch "$CLUSTER/stop"
	wait_until 60 process_has_ended "$CLUSTER_PID"
}

# Prints the directory of Kubeflow's released CRDs (docs/testing.md), or nothing.
released_crds() {
	local dir=$REPO
	if [[ -n ${DATABAKE_CRDS:-} ]]; then
		echo "$DATABAKE_CRDS"
		return
	fi
	while [[ -n $dir ]]; do
		dir=${dir%/*}
		[[ ! -d $dir/shared/crds ]] || { echo "$dir/shared/crds" && return; }
	done
}

# `kubectl wait` fails on a CRD that has no conditions yet.
crd_is_established() {
	[[ $(kubectl get "$1" -o jsonpath='{.status.conditions[?(@.type=="Established")].status}' 2>&1) == True ]]
}

# install_crd NAME...: each replaces any other release of its kind. A NAME is pytorchjobs-v1.8.1 or -v1.9.3, or
# trainjobs-v2.0.1, -v2.1.0 or -v2.2.0. Where its file is absent, and for the other kinds that tests/tools/make_crd.py
# knows, a schema is generated from the API server's own.
install_crd() {
	local name file origin crd
	for name; do
		file=$(released_crds)/$name.yaml
		origin="as released"
		if [[ $file == "/$name.yaml" || ! -e $file ]]; then
			file=$CLUSTER/$name.json
			origin="generated from the API server's pod schema"
			[[ -e $CLUSTER/batch.json ]] || kubectl get --raw /openapi/v3/apis/batch/v1 >"$CLUSTER/batch.json"
			python3 "$REPO/tests/tools/make_crd.py" "$name" <"$CLUSTER/batch.json" >"$file" || return
		fi
		{ echo "# CRD $name: $origin" >&3; } 2>/dev/null || true
		crd=$CLUSTER/${name%%-*}.installed
		[[ ! -s $crd ]] || kubectl delete "$(<"$crd")" >/dev/null || return
		kubectl create --validate=false -o name -f "$file" >"$crd" || return
		wait_until 60 crd_is_established "$(<"$crd")" || return
	done
	rm -rf "$KUBECACHEDIR/discovery"
}

# finding CHECK [NODE]: "STATUS: MESSAGE" of each such finding in the last run of `k8s check --json`.
finding() {
	jq -r --arg check "$1" --arg node "${2:-}" '.findings[] | select(.check == $check) |
		select($node == "" or (.nodes | index($node))) | "\(.status): \(.message)"' <<<"${output-}"
}

# api_accepts FILE: prints its objects as the API server would store them, in JSON. An unknown field is a failure.
api_accepts() {
	kubectl create --dry-run=server --validate=strict -o json -f "$1"
}

# start_worker NAME: does the operator's part for the PyTorchJob in ./job.yaml, with the template as the API server has it.
start_worker() {
	api_accepts job.yaml | jq --arg name "$1" '.spec.pytorchReplicaSpecs.Worker |
		.template.spec.restartPolicy = (.restartPolicy // .template.spec.restartPolicy) | .template |
		{apiVersion: "v1", kind: "Pod", metadata: (.metadata + {name: $name}), spec}' | kubectl create -f -
}
