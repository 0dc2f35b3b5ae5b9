#!/usr/bin/env bats
# Datasets on a real cluster, after one `helm install`, in a namespace that enforces `restricted`. The sources are real
# servers on the node's address. All the Datasets are made at the start, so that they build side by side.

load ../lib/common
load ../lib/registry
load ../lib/cluster
load ../lib/driver
load ../lib/datasets
load ../lib/build
load ../lib/packages
load ../lib/nfs
load ../lib/guides

IDX_FILES=/usr/share/datasets/fashion-mnist
SOURCE_TOOLS=(git socat minio ganesha.nfsd rpcbind "$IDX_FILES" /dev/fuse)

# beside_pods NAME PORT COMMAND...: starts a server on the cluster's network.
beside_pods() {
	start_background "$1" nsenter --net="/proc/$CLUSTER_PID/ns/net" "${@:3}"
	wait_until 60 in_cluster bash -c "exec 2>/dev/null 9<>/dev/tcp/$NODE_ADDRESS/$2"
}

start_sources() {
	mkdir -p git/fashion/data/fashion minio web
	cp "$IDX_FILES"/*.gz git/fashion/data/fashion
	echo "not data" >git/fashion/README.md
	git -C git/fashion init -q
	git -C git/fashion -c core.compression=0 add .
	git -C git/fashion -c user.name=test -c user.email=test@example.invalid commit -qm data
	git clone -q --bare -c pack.compression=0 git/fashion git/fashion.git
	start_background forge nsenter --net="/proc/$CLUSTER_PID/ns/net" python3 "$REPO/tests/tools/git_server.py" 8000 "$PWD/git"
	beside_pods git 8001 socat "TCP-LISTEN:8001,bind=$NODE_ADDRESS,fork" TCP:127.0.0.1:8000
	tar -C "$DATA" -czf web/set.tar.gz .
	beside_pods web 8080 busybox httpd -f -p "$NODE_ADDRESS:8080" -h "$PWD/web"
	beside_pods minio 9000 env -i HOME="$PWD" MINIO_ROOT_USER=baker MINIO_ROOT_PASSWORD=hush-hush MINIO_BROWSER=off \
		MINIO_UPDATE=off MINIO_CI_CD=on "$(command -v minio)" server --quiet --address "$NODE_ADDRESS:9000" minio
	in_cluster env -u AWS_CA_BUNDLE rclone copy -q --config /dev/null "$DATA" \
		":s3,provider=Minio,access_key_id=baker,secret_access_key=hush-hush,endpoint='http://$NODE_ADDRESS:9000':bucket/set"
	kubectl create secret generic keys --from-literal AWS_ACCESS_KEY_ID=baker --from-literal AWS_SECRET_ACCESS_KEY=hush-hush
	NFS_NETWORK=/proc/$CLUSTER_PID/ns/net start_nfs
	cp -r "$DATA" "$NFS_ROOT/open/set"
	kubectl create -f - <<-YAML
		{apiVersion: v1, kind: List, items: [
		 {apiVersion: v1, kind: PersistentVolume, metadata: {name: raw}, spec: {hostPath: {path: "$CLAIM"},
		  claimRef: {name: raw, namespace: default}, capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany]}},
		 {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: raw}, spec: {volumeName: raw,
		  resources: {requests: {storage: 1Gi}}, accessModes: [ReadOnlyMany]}}]}
	YAML
}

# The pod of a PyTorchJob that names the example's image as an ordinary image volume.
start_trainer() {
	kubectl create --dry-run=client --validate=false -o json -f "$REPO/examples/kubernetes/pod.yaml" |
		jq --arg reference "$POD_REGISTRY/data/fashion:v1" '.spec | .volumes[0].image.reference = $reference |
			.securityContext.seccompProfile.type = "RuntimeDefault" |
			.containers[0] += {name: "pytorch", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}}} |
			{apiVersion: "kubeflow.org/v1", kind: "PyTorchJob", metadata: {name: "train"},
				spec: {pytorchReplicaSpecs: {Worker: {template: {spec: .}}}}}' >job.yaml
	start_worker train
}

declare_datasets() {
	export NODE_ADDRESS DATASET_REGISTRY=$POD_REGISTRY
	kubectl label node node pool=gpu
	kubectl create secret docker-registry push --docker-server unused.test --docker-username a --docker-password b
	sed -e "s,registry.example.com,$POD_REGISTRY," -e "s,https://github.com/.*,http://$NODE_ADDRESS:8001/fashion.git," \
		"$REPO/examples/kubernetes/dataset.yaml" | kubectl create -f -
	{
		dataset web '{cpu: "50m", sources: [{from: "http://\(env.NODE_ADDRESS):8080/set.tar.gz"}]}'
		dataset bucket '{cpu: "50m", envFromSecrets: ["keys"],
			sources: [{from: "s3://bucket/set", endpoint: "http://\(env.NODE_ADDRESS):9000"}]}'
		dataset claim '{cpu: "50m", shards: 2, layerSize: "200K", sources: [{from: "pvc://raw/set"}]}'
		dataset share '{cpu: "50m", sources: [{from: "nfs://\(env.NODE_ADDRESS)\(env.NFS_ROOT)/open/set"}]}'
		dataset timed '{cpu: "50m", schedule: "* * * * *", sources: [{from: "pvc://raw/set"}]}'
	} | kubectl create -f -
}

setup_file() {
	have_cluster && have "${SOURCE_TOOLS[@]}" rclone || return 0
	common_setup
	export DATA=$PWD/data CLAIM=$PWD/claim
	make_files "$DATA" 40 20000
	mkdir "$CLAIM"
	cp -r "$DATA" "$CLAIM/set"
	start_registry
	start_cluster
	kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
	DATABAKE_IMAGE=$(push_databake_image "$REGISTRY/databake:test")
	export DATABAKE_IMAGE
	helm install databake "$CHART" -n kube-system --set "image=$DATABAKE_IMAGE" --set "plainHTTP={$POD_REGISTRY}" \
		--set "policy.prefixes={$POD_REGISTRY/data/}"
	install_crd pytorchjobs-v1.9.3
	start_sources
	await_driver
	wait_until 60 policy_rewrites "$POD_REGISTRY/data/fashion:v1"
	start_trainer
	declare_datasets
}

setup() {
	common_setup
	need_cluster
	need "${SOURCE_TOOLS[@]}" rclone
}

teardown() {
	[[ -n ${DATABAKE_IMAGE:-} && -z ${BATS_TEST_COMPLETED:-} ]] || return 0
	kubectl get datasets,jobs,pods -A
	kubectl get pods -o jsonpath='{range .items[*]}{.metadata.name}: {.status.containerStatuses[0].lastState}{"\n"}{end}'
	kubectl get datasets -o jsonpath='{range .items[*]}{.metadata.name}: {.status.conditions[0].message}{"\n"}{end}'
	kubectl logs -n kube-system deployment/databake-controller --tail 20
}

teardown_file() {
	stop_cluster
	stop_servers
}

await_ready() {
	kubectl wait --for condition=Ready --timeout 180s "${@/#/dataset/}"
}

# assert_holds DATASET DIR
assert_holds() {
	run databake diff "$REGISTRY/data/$1@$(status_of "$1" .digest)" "$2"
	assert_success
	assert_equal "$(status_of "$1" .files)" "$(find "$2" -type f | wc -l)"
}

@test "HTTP, S3, a claim and NFS each become a Ready dataset with their files" {
	await_ready web bucket claim share
	for name in web bucket claim share; do
		assert_holds "$name" "$DATA"
	done
	assert_matches "$(kubectl get dataset web)" $'PHASE +FILES +SIZE +DIGEST +AGE\nweb +Ready +[0-9]+ +[0-9.]+ kB +sha256:[0-9a-f]{64} '
	refute_contains "$(kubectl get datasets,jobs,events -o json)" hush
}

@test "Fashion-MNIST from Git is built and preloaded, and a job that came first then reads it through the node driver" {
	await_ready fashion
	assert_holds fashion "$IDX_FILES"
	assert_equal "$(kubectl get "$(children fashion daemonsets)" -o jsonpath='{.status.numberReady}')" 1
	kubectl wait --for 'jsonpath={.status.phase}=Succeeded' --timeout 180s pod/train
	assert_equal "$(kubectl logs train)" "$(expected_pod_output "$IDX_FILES")"
	assert_equal "$(kubectl get pod train -o jsonpath='{.spec.volumes[0].csi.driver}')" databake.io
	assert_contains "$(kubectl get events --field-selector involvedObject.name=train,reason=FailedMount)" data/fashion
}

@test "an annotation rebuilds only what has changed, and a failed build keeps the reference and says why" {
	await_ready claim
	local first
	first=$(status_of claim .reference)
	echo new >"$CLAIM/set/added.txt"
	kubectl annotate dataset claim databake.io/rebuild=1
	wait_until 120 status_is claim '"\(.build.number) \(.phase)"' "2 Ready"
	assert_holds claim "$CLAIM/set"
	refute test "$(status_of claim .reference)" = "$first"
	kubectl logs --tail 20 -l "batch.kubernetes.io/job-name=$(status_of claim .build.job)" >shards.log
	cat shards.log
	assert [ "$(grep -oP 'stored \K[0-9]+(?=\.[0-9] kB)' shards.log | awk '{ sum += $1 } END { print sum + 0 }')" -lt 300 ]
	first=$(status_of claim .reference)
	kubectl patch dataset claim --type merge -p '{"spec": {"maxShrink": 5, "sources": [{"from": "pvc://raw/set/class1"}]}}'
	wait_until 180 status_is claim '"\(.build.number) \(.phase)"' "3 Failed"
	assert_equal "$(status_of claim .reference)" "$first"
	assert_matches "$(status_of claim '.conditions[0] | .status + " " + .message')" '^False .*; hint: .*max-shrink'
	assert_contains "$(kubectl get events --field-selector involvedObject.name=claim,reason=BuildFailed)" "hint: "
	assert_equal "$REGISTRY/data/claim@$(crane digest "$REGISTRY/data/claim:v1")" "$REGISTRY/data/claim@${first#*@}"
}

@test "the schedule rebuilds it" {
	wait_until 180 status_is timed '"\(.build.job == (.build.lastScheduled // "" | split(" ")[1])) \(.phase) \(.files)"' \
		"true Ready $(find "$CLAIM/set" -type f | wc -l)"
	assert_holds timed "$CLAIM/set"
}

nothing_is_left() {
	[[ -z $(kubectl get jobs,cronjobs,daemonsets,pods -l databake.io/dataset-uid -o name) ]] || { sleep 0.5 && false; }
}

@test "deleting Datasets removes what they made in the cluster, and no image" {
	await_ready fashion
	local digest
	digest=$(status_of fashion .digest)
	kubectl delete datasets --all
	wait_until 120 nothing_is_left
	assert_equal "$(crane digest "$REGISTRY/data/fashion:v1")" "$digest"
}

@test "the guide's commands lead from the install to a PyTorchJob's pod that lists the dataset" {
	local image
	image=$(databake_image)
	image=${image#oci:}
	mkdir build
	ln -s "${image%%:*}" build/image
	ln -s "$REPO/packaging" packaging
	kubectl label namespace default pod-security.kubernetes.io/enforce-
	# A reader takes longer between two sections than the kubelet does to notice the new driver.
	guide_script kubernetes | sed '/^mkdir/,$d' | in_cluster bash
	await_driver
	wait_until 60 policy_rewrites "$REGISTRY/data/pets:v1"
	guide_script kubernetes | sed -n '1p; /^mkdir/,$p' >rest.sh
	in_cluster bash rest.sh
	kubectl delete -f job.yaml
	start_worker guided
	kubectl wait --for 'jsonpath={.status.phase}=Succeeded' --timeout 60s pod/guided || fail "$(kubectl logs guided)"
	assert_contains "$(kubectl logs guided)" cats
	assert_equal "$(kubectl get pod guided -o jsonpath='{.spec.volumes[0].csi.driver}')" databake.io
}
