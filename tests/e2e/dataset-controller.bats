#!/usr/bin/env bats
# The controller on a real API server with no node, so no Job ends by itself. dataset-cluster.bats runs the builds.
# shellcheck disable=SC2016,SC2089,SC2090 # texts that no shell may expand

load ../lib/common
load ../lib/cluster
load ../lib/datasets

CHART=$BATS_TEST_DIRNAME/../../packaging/helm/databake

setup_file() {
	have_api_server && have helm || return 0
	common_setup
	start_api_server
	helm install databake "$CHART" -n kube-system --set image=tools/databake:1
	wait_until 60 crd_is_established crd/datasets.databake.io
}

setup() {
	common_setup
	need_api_server
	need helm
}

has_job() {
	[[ $(children "$1" jobs) == *"$2"* ]] || { sleep 0.2 && false; }
}

jobs_are() {
	[[ $(children "$1" jobs) =~ ^$2$ ]] || { sleep 0.2 && false; }
}

@test "the chart's definition is the one that the option tables give" {
	assert_equal "$(databake k8s crd)" "$(<"$CHART/dataset-crd.yaml")"
}

@test "the API server takes the example, and refuses a mistyped key or value" {
	api_accepts "$REPO/examples/kubernetes/dataset.yaml"
	local mistake
	for mistake in '{shedule: "@daily"}' '{sources: [{from: "s3://a", exclud: ["x"]}]}' '{format: "zip"}' '{shards: 0}' \
		'{sources: []}' '{sources: [{from: "s3://a", extract: 1e19}]}' '{sources: [{from: "s3://a", extract: [[]]}]}' \
		'{output: "/etc"}'; do
		dataset wrong "$mistake" >wrong.json
		run api_accepts wrong.json
		assert_equal "$mistake $status" "$mistake 1"
	done
}

@test "the controller may read no Secret, and make no pod or right" {
	local right
	for right in "get secrets" "list secrets" "watch secrets" "get configmaps" "create pods" "get pods --subresource=log" \
		"create rolebindings" "update datasets" "delete datasets" "create serviceaccounts"; do
		# shellcheck disable=SC2086 # a verb and a resource
		assert_equal "$right $(kubectl auth can-i $right -A --as system:serviceaccount:kube-system:databake-controller)" "$right no"
	done
}

@test "every kind of value reaches the Job's recipe, and text stays text" {
	start_controller --plain-http-host registry.test
	local odd=$'$(HOME) ${HOME} $$ "a\': #b\n- c {{ d }}'
	export odd
	dataset values '{labels: {odd: env.odd}, layerSize: "1G", maxShrink: 10, noTar: true, format: "squashfs", shards: 3, cpu: 2,
		nodeSelector: {pool: "cpu"}, serviceAccountName: "baker", envFromSecrets: ["keys"], registrySecret: "push",
		sources: [{from: "pvc://raw/a.zip", unpack: false, extract: true, include: [env.odd]},
			{from: "https://h.test/a.tar", extract: 2, headers: ["Authorization: ${TOKEN}"]}]}' | kubectl create -f -
	wait_until 30 has_job values shards
	kubectl get "$(children values jobs)" -o json | jq .spec >job.json
	assert_equal "$(jq -c '[.completions, (.template.spec | .serviceAccountName, .nodeSelector.pool, .automountServiceAccountToken,
		(.containers[0] | .resources.requests.cpu, .envFrom[0].secretRef.name, .securityContext.runAsUser, .args[-1]))]' job.json)" \
		'[3,"baker","cpu",false,"2","keys",65532,"--plain-http"]'
	jq -r '.template.metadata.annotations["io.databake.recipe"]' job.json >recipe.yaml
	/usr/bin/python3 -c 'import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)' <recipe.yaml >recipe.json
	assert_equal "$(jq -c '[."layer-size", ."max-shrink", ."no-tar", .format, .sources[0]."no-unpack", .sources[].extract]' recipe.json)" \
		'[1000000000,"10",true,"squashfs",true,1,2]'
	assert_equal "$(jq -r '.label[0], .sources[0].include[0]' recipe.json)" "odd=${odd/'${'/'$${'}"$'\n'"${odd/'${'/'$${'}"
}

@test "a Dataset cannot make the controller read its own files or variables" {
	start_controller
	local source number=0
	export TOKEN_FILE=$CLUSTER/token
	for source in '{from: "urls:\(env.TOKEN_FILE)"}' '{from: env.TOKEN_FILE}' '{from: "s3://a", pathMap: env.TOKEN_FILE}' \
		'{from: "s3://a", includeFrom: [env.TOKEN_FILE]}' '{from: "pvc://a/../../etc"}' '{from: "image:oci:/etc"}'; do
		number=$((number + 1))
		dataset "spy$number" "{sources: [$source]}" | kubectl create -f -
		wait_until 30 status_is "spy$number" '.conditions[0].reason' InvalidSpec
		assert_equal "$(children "spy$number" jobs)" ""
	done
	assert_contains "$(status_of spy1 '.conditions[0].message')" "hint: put the file on a claim"
	assert_contains "$(kubectl get events --field-selector involvedObject.name=spy1,type=Warning)" "pvc://CLAIM/PATH"
	refute_contains "$(kubectl get datasets,jobs,events -o json)" "$(cut -c 1-60 "$TOKEN_FILE")"
}

@test "a schedule that Kubernetes refuses shows in the condition, and mending it starts no second build" {
	start_controller
	dataset timed '{schedule: "at night"}' | kubectl create -f -
	wait_until 30 status_is timed .phase Failed
	assert_contains "$(status_of timed '.conditions[0].message')" "at night"
	kubectl patch dataset timed --type merge -p '{"spec": {"schedule": "@daily"}}'
	wait_until 30 status_is timed .phase Building
	assert_equal "$(kubectl get "$(children timed cronjobs)" -o jsonpath='{.spec.schedule} {.spec.suspend}')" "@daily true"
	assert_equal "$(status_of timed .build.number)" 1
	kubectl patch dataset timed --type merge -p '{"spec": {"schedule": null}}'
	wait_until 30 status_is timed .observedGeneration 3
	assert_equal "$(children timed cronjobs)" ""
}

@test "an object that is hard to parse does not stop the others" {
	dataset odd-key '{labels: {"a\u0000": "x"}}' | kubectl create -f -
	start_controller
	dataset after | kubectl create -f -
	wait_until 30 has_job after shards
}

@test "a Job that a user makes from the CronJob is a build, and the schedule goes on after it" {
	start_controller
	dataset nightly '{schedule: "@daily"}' | kubectl create -f -
	wait_until 30 status_is nightly .phase Building
	local name
	for name in zz-by-hand a-later-one; do
		kubectl patch dataset nightly --subresource status --type merge -p '{"status": {"build": {"state": "Succeeded"}}}'
		sleep 1
		kubectl create job "$name" --from "$(children nightly cronjobs | sed 's/.batch//')"
		wait_until 30 status_is nightly .build.job "$name"
	done
}

@test "a build for a registry without TLS reads from none that has it" {
	start_controller --plain-http-host registry.test
	dataset mixed '{sources: [{from: "image:other.test/data:v1"}]}' | kubectl create -f -
	wait_until 30 status_is mixed .phase Failed
	assert_contains "$(status_of mixed '.conditions[0].message')" "has no TLS"
	assert_equal "$(children mixed jobs)" ""
}

@test "killed at any moment, it ends with one build for each Dataset, and then writes nothing" {
	local round writes
	for round in {1..12}; do
		for i in 1 2 3; do dataset "many-$round-$i"; done | kubectl create -f -
		start_controller
		sleep "0.$(printf %03d $((round * 17)))"
		stop_server controller KILL
	done
	start_controller
	wait_until 60 has_job many-12-3 shards
	wait_until 60 bash -c '(($(kubectl get jobs -o name | grep -c many-) >= 36))'
	assert_equal "$(kubectl get jobs -o name | grep -c 'many-.*-1-shards') $(kubectl get jobs -o name | grep -c many-)" "36 36"
	stop_server controller KILL
	writes=$(write_count)
	start_controller
	sleep 3
	assert_equal "$(write_count)" "$writes"
}

compact_history() {
	local etcd revision
	etcd=$(grep -aoP 'etcd-servers\x00\K[^\x00]+' "/proc/$(<"$CLUSTER/servers/apiserver.pid")/cmdline")
	revision=$(curl -fs "$etcd/v3/kv/range" -d '{"key": "AA=="}' | jq -r .header.revision)
	curl -fs "$etcd/v3/kv/compaction" -d "{\"revision\": $revision}"
}

@test "after an expired watch it sees what it has missed, and a new request replaces a running build" {
	need curl
	local port
	port=$(free_port)
	relay() {
		start_server relay "$port" socat "TCP-LISTEN:$port,bind=127.0.0.1,reuseaddr,fork" \
			"TCP:$(kubectl config view -o jsonpath='{.clusters[0].cluster.server}' | cut -d/ -f3)"
	}
	need socat
	relay
	CONTROLLER_SERVER=https://127.0.0.1:$port start_controller
	dataset missed | kubectl create -f -
	wait_until 30 has_job missed 1-shards
	stop_server relay KILL
	kubectl annotate dataset missed databake.io/rebuild=now
	compact_history
	relay
	wait_until 60 jobs_are missed '[^ ]*-2-shards'
	assert grep -q watch-failed "$(server_log controller)"
	kubectl delete "$(children missed jobs)"
	wait_until 30 jobs_are missed '[^ ]*-2-shards'
	assert_equal "$(status_of missed .build.number)" 2
}
