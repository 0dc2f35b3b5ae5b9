#!/usr/bin/env bats
# `k8s attach` and `k8s preload`. PyYAML says what a result means, and a real API server whether it is valid.

load ../lib/common
load ../lib/build
load ../lib/registry
load ../lib/cluster

# With a digest, nothing is looked up.
OLD=127.0.0.1:1/coco:v1@sha256:$(printf 'a%.0s' {1..64})
NEW=127.0.0.1:1/coco:v2@sha256:$(printf 'b%.0s' {1..64})
OTHER=127.0.0.1:1/voc:v1@sha256:$(printf 'c%.0s' {1..64})
LAZY=(--lazy --databake-image localhost/databake:test)

setup_file() {
	have_api_server || return 0
	common_setup
	start_api_server
}

setup() {
	common_setup
	unset DATABAKE_IMAGE
	[[ -e $BATS_FILE_TMPDIR/has-yaml ]] || { need_python_module yaml && touch "$BATS_FILE_TMPDIR/has-yaml"; }
}

job_files() {
	/usr/bin/python3 "$REPO/tests/tools/job_files.py" "$@"
}

attach() {
	databake k8s attach -q "$@"
}

# query FILE FILTER
query() {
	job_files json "$1" | jq -cr "$2"
}

# stored FILE FILTER: on each pod spec that the API server would store.
stored() {
	api_accepts "$1" >stored.json && jq -c . stored.json | job_files pods | jq -cr "$2"
}

# pod [LINE...]: pod.yaml, with the lines at the end of its container.
pod() {
	printf '%s\n' 'apiVersion: v1' 'kind: Pod' 'metadata: {name: p}' 'spec:' '  containers:' '  - name: main' \
		'    image: busybox' "$@" >pod.yaml
}

# train_job [LINE...]: train.yaml, with the lines in its spec.
train_job() {
	printf '%s\n' 'apiVersion: trainer.kubeflow.org/v1alpha1' 'kind: TrainJob' 'metadata: {name: t}' 'spec:' \
		'  runtimeRef: {name: torch}' "$@" >train.yaml
}

make_authority() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -keyout ca.key \
		-out ca.pem 2>/dev/null
}

# refused STATUS PART ARGUMENT...: pod.yaml is left alone.
refused() {
	cp pod.yaml before.yaml
	run attach -i -f pod.yaml "${@:3}"
	assert_error "$1" "$2" && assert cmp pod.yaml before.yaml
}

@test "the API server keeps the dataset in every pod, in each way" {
	need_api_server
	make_authority
	mkdir jobs
	job_files make jobs
	# Kubeflow's other kinds have the layout of a TFJob, and a schema takes seconds to install.
	install_crd pytorchjobs-v1.9.3 jobsets tfjobs
	cat jobs/{core,pytorchjobs-v1.9.3,jobsets,tfjobs}.yaml >all.yaml
	attach "$OLD" -f all.yaml --pull-secret login --sub-path train >plain.yaml
	assert_equal "$(stored plain.yaml '[.volumes[0].image.reference, .imagePullSecrets[0].name,
		(.containers[0].volumeMounts[0] | .mountPath, .subPath, .readOnly)] | join(" ")' | uniq -c | xargs)" \
		"13 $OLD login /data train true"
	attach "$NEW" -f plain.yaml "${LAZY[@]}" --ca-file ca.pem >lazy.yaml
	assert_equal "$(stored lazy.yaml '[(.initContainers[0] | .restartPolicy, .args[1]), .volumes[].name,
		.containers[0].volumeMounts[0].subPath] | join(" ")' | uniq -c | xargs)" \
		"13 Always $NEW dataset dataset-cache dataset-login dataset-ca files/train"
	assert_equal "$(grep -c '"io.databake.ca/dataset": "-----BEGIN' stored.json)" 13
	attach "$OLD" -f lazy.yaml --csi >csi.yaml
	assert_equal "$(stored csi.yaml '[(.volumes[].csi | .driver, .readOnly, .volumeAttributes[], .nodePublishSecretRef.name),
		.initContainers[]?.name, .containers[0].volumeMounts[0].subPath] | join(" ")' | uniq -c | xargs)" \
		"13 databake.io true $OLD login train"

	attach "$OLD" --trainer-image localhost/trainer:1 >new.yaml
	assert_equal "$(stored new.yaml '.containers[0].image + " " + .volumes[0].image.reference' | uniq -c | xargs)" \
		"2 localhost/trainer:1 $OLD"
	attach "$OLD" -f "$REPO/tests/fixtures/jobs/anchors.yaml" "${LAZY[@]}" >anchors.yaml
	assert_equal "$(stored anchors.yaml '[.containers[0].volumeMounts[].name] | join(",")' | xargs)" \
		"shm,dataset shm,dataset"
}

@test "every replica of every kind gets the dataset" {
	job_files make .
	cat ./*.yaml | attach "$OLD" -f - >all.out
	assert_equal "$(job_files json all.out | job_files pods | jq -r '.volumes[0].image.reference +
		.containers[0].volumeMounts[0].mountPath' | uniq -c | xargs)" "31 $OLD/data"
}

@test "each Trainer release accepts its own shape of TrainJob, and no other" {
	need_api_server
	train_job
	for version in 2.0 2.1 2.2; do
		attach "$OLD" -f train.yaml --trainer-version $version >$version.yaml
		attach "$NEW" -f $version.yaml -i
	done
	attach "$NEW" -f 2.1.yaml -i --pull-secret login
	attach "$NEW" -f 2.2.yaml -i --pull-secret login
	for release in 2.0.1:2.1 2.1.0:2.2 2.2.0:2.0; do
		install_crd "trainjobs-v${release%:*}"
		assert_equal "$(stored "${release:0:3}.yaml" '[.volumes[].image.reference, .containers[].name,
			.containers[].volumeMounts[].mountPath] | join(" ")')" "$NEW node /data"
		attach "$NEW" -f "${release:0:3}.yaml" --csi --pull-secret login >csi.yaml
		assert_equal "$(stored csi.yaml '[.volumes[].csi | .volumeAttributes[], .nodePublishSecretRef.name] | join(" ")')" \
			"$NEW login"
		run api_accepts "${release#*:}.yaml"
		assert_error 1 "unknown field"
	done
}

@test "a TrainJob's own field decides its shape, and what it cannot carry is refused" {
	train_job '  podSpecOverrides:' '  - targetJobs: [{name: model-initializer}]' '  - targetJobs: [{name: node}]' \
		'    containers: [{name: node, volumeMounts: [{name: out, mountPath: /out}]}]'
	attach "$OLD" -f train.yaml >out.yaml
	assert_equal "$(query out.yaml '.spec.podSpecOverrides | map([.containers[]?.volumeMounts[].name])')" '[[],["out","dataset"]]'
	run attach "$OLD" -f train.yaml --pull-secret login
	assert_error 2 "no place for a pull secret" "service account"
	run attach "$OLD" -f train.yaml --trainer-version 2.2
	assert_error 2 podSpecOverrides runtimePatches
	run attach "$OLD" -f train.yaml "${LAZY[@]}"
	assert_error 2 "cannot add a container" TrainingRuntime

	train_job '  runtimePatches:' '  - manager: kueue' '    trainingRuntimeSpec: {template: {spec: {replicatedJobs: [' \
		'      {name: node, template: {spec: {template: {spec: {containers: [' \
		'        {name: node, volumeMounts: [{name: nfs, mountPath: /data}]}]}}}}}]}}}'
	run attach "$OLD" -f train.yaml
	assert_error 1 '"nfs" at /data'
	attach "$OLD" -f train.yaml -i --mount-path /coco
	assert_equal "$(query train.yaml '[.spec.runtimePatches[].manager]')" '["kueue","io.databake/dataset"]'

	train_job
	run attach "$OLD" -f train.yaml
	assert_error 0 "needs 2.2 or later" runtimePatches:
}

# No operator runs here: these two follow the checks of Trainer's webhook, in pkg/runtime/framework/plugins/jobset.
@test "a TrainJob's manager is a domain and a path, and on Trainer 2.0 no job gets a second entry" {
	train_job
	attach "$OLD" -f train.yaml --trainer-version 2.2 >new.yaml
	assert_matches "$(query new.yaml '.spec.runtimePatches[].manager')" '^[a-z]+(\.[a-z]+)+/[a-z]+$'

	train_job '  podSpecOverrides:' '  - targetJobs: [{name: launcher}, {name: node}]'
	attach "$OLD" -f train.yaml -i
	assert_equal "$(query train.yaml '.spec.podSpecOverrides | map(.volumes[].name)')" '["dataset"]'
	train_job '  podSpecOverrides:' '  - targetJobs: [{name: model-initializer}, {name: node}]'
	run attach "$OLD" -f train.yaml
	assert_error 2 "takes no second one" "an entry of its own"
}

@test "an MPI launcher that trains gets the dataset too, where the nodes have it" {
	local version mounts='[.containers[] | .name, .volumeMounts[].mountPath] | join(" ")'
	local pod='template: {spec: {template: {spec: {containers: [{name: node}]}}}}'
	for version in 2.0 2.1 2.2; do
		train_job
		attach "$OLD" -f train.yaml --trainer-version $version --name coco --mount-path /coco |
			sed s/torch/deepspeed-distributed/ | attach "$NEW" -f -
		echo ---
	done >jobs.yaml
	assert_equal "$(grep -c 'name: launcher' jobs.yaml) $(grep -c "$NEW" jobs.yaml)" "3 6"
	printf '%s\n' 'kind: TrainingRuntime' 'metadata: {name: torch}' 'spec:' '  mlPolicy: {mpi: {runLauncherAsNode: true}}' \
		"  template: {spec: {replicatedJobs: [{name: launcher, $pod}, {name: node, $pod}]}}" >runtime.yaml
	attach "$OLD" -f runtime.yaml --mount-path /coco >>jobs.yaml
	assert_equal "$(job_files json jobs.yaml | job_files pods | jq -r "$mounts" | uniq -c | xargs)" "8 node /coco"
	cat runtime.yaml <(echo ---) train.yaml >both.yaml
	assert_contains "$(attach "$OLD" -f both.yaml --trainer-version 2.2 --json)" '"pods": 2'
	assert_contains "$(sed s/true/false/ both.yaml | attach "$OLD" -f - --trainer-version 2.2 --json)" '"pods": 1'
}

@test "a mount that is recursively read-only can become a lazy one" {
	need_api_server
	pod '    volumeMounts: [{name: dataset, mountPath: /data, readOnly: true, recursiveReadOnly: Enabled}]' \
		"  volumes: [{name: dataset, image: {reference: \"$OLD\"}}]"
	attach "$OLD" -f pod.yaml -i "${LAZY[@]}"
	api_accepts pod.yaml
}

@test "any way to mount becomes any other, and keeps its paths and its secret" {
	local ways=("" "${LAZY[*]}" --csi "--csi --writable") from to
	pod '  imagePullSecrets: [{name: trainers}]'
	# shellcheck disable=SC2086 # a way is several words
	for to in 0 1 2 3; do
		attach "$NEW" -f pod.yaml ${ways[to]} --pull-secret login --sub-path train --mount-path /coco >direct$to.yaml
	done
	for from in 1 2 3; do
		for to in 0 1 2 3; do
			# shellcheck disable=SC2086
			attach "$NEW" -f direct$from.yaml ${ways[to]} >>switched.yaml
			cat direct$to.yaml >>wanted.yaml
			echo --- | tee -a switched.yaml >>wanted.yaml
		done
	done
	assert_equal "$(job_files json switched.yaml | jq -S .)" "$(job_files json wanted.yaml | jq -S .)"
	assert_equal "$(query direct3.yaml '.spec | [(.volumes[].csi | .readOnly, .volumeAttributes.writable), .containers[].volumeMounts[].readOnly]')" \
		'[false,"true",null]'
	run attach "$NEW" -f direct3.yaml
	assert_error 0 "--csi would keep it" "now read-only"
}

@test "the node driver's volume keeps the user's attributes, and takes the pod's only pull secret" {
	pod '  imagePullSecrets: [{name: only}]'
	attach "$OLD" -f pod.yaml -i --csi
	assert_equal "$(query pod.yaml '.spec.volumes[].csi.nodePublishSecretRef.name')" only
	sed -i 's/^\( *\)reference:.*/&\n\1prefetch: none/' pod.yaml
	assert_equal "$(attach "$NEW" -f pod.yaml --csi)" "$(sed "s|$OLD|$NEW|" pod.yaml)"
	pod '  imagePullSecrets: [{name: a}, {name: b}]'
	run attach "$OLD" -f pod.yaml --csi
	assert_error 0 "the node driver gets none"
	pod '  volumes: [{name: dataset, csi: {driver: example.com, volumeAttributes: {reference: x}}}]'
	refused 1 "it is no dataset" "$OLD" --csi --replace
}

@test "Ray's own container gets the dataset in the head and each group of workers, and the submitter does not" {
	local template='template: {spec: {containers: [{name: any}, {name: logs}]}}'
	printf '%s\n' 'kind: RayJob' 'spec:' '  submitterPodTemplate: {spec: {containers: [{name: submit}]}}' \
		'  rayClusterSpec:' "    headGroupSpec: {$template}" >job.yaml
	attach "$OLD" -f job.yaml -i --csi --mount-path /coco --pull-secret login
	echo "    workerGroupSpecs: [{groupName: a, $template}, {groupName: b, $template}]" >>job.yaml
	attach "$NEW" -f job.yaml -i --csi
	assert_equal "$(job_files json job.yaml | job_files pods | jq -r '[.volumes[]?.csi.nodePublishSecretRef.name,
		(.containers[] | .name, .volumeMounts[]?.mountPath)] | join(" ")' | uniq -c | xargs)" "1 submit 3 login any /coco logs"

	printf '%s\n' 'kind: RayJob' 'spec: {clusterSelector: {ray.io/cluster: c}}' >pod.yaml
	refused 2 "attach the dataset to that RayCluster" "$OLD"
	printf '%s\n' --- 'kind: RayCluster' "spec: {headGroupSpec: {$template}}" >>pod.yaml
	assert_equal "$(attach "$OLD" -f pod.yaml --json | jq -c '[.objects[].kind]')" '["RayCluster"]'
}

@test "a quota admits the sidecar and the new job, and a pod keeps its class and asks for no new resource" {
	need_api_server
	kubectl create namespace metered
	kubectl -n metered create quota all --hard limits.cpu=8,limits.memory=8Gi,requests.cpu=8,requests.memory=8Gi
	kubectl -n metered patch quota all --subresource status --type merge -p "$(kubectl -n metered get quota all -o json |
		jq -c '{status: {hard: .spec.hard, used: (.spec.hard | map_values("0"))}}')"
	# admitted FILTER: on the pod with a sidecar.
	admitted() {
		attach "$OLD" -f pod.yaml "${LAZY[@]}" | kubectl -n metered create --dry-run=server -o json -f - | jq -cr "$1"
	}
	pod
	wait_until 30 refute kubectl -n metered create --dry-run=server -f pod.yaml
	pod '    resources: {requests: {cpu: 500m, memory: 1024Mi}, limits: {cpu: 0.5, memory: 1Gi}}'
	assert_equal "$(admitted '[.status.qosClass, (.spec.initContainers[0].resources[] | keys)]')" \
		'["Guaranteed",["cpu","memory"],["cpu","memory"]]'
	pod '    resources: {requests: {cpu: 100m}, limits: {cpu: 1, memory: 1Gi, ephemeral-storage: 1Gi}}'
	assert_equal "$(admitted '.spec.initContainers[0].resources | [.requests.cpu, .[]["ephemeral-storage"]] | join(" ")')" \
		"100m 11328Mi 11328Mi"
	pod '  resources: {limits: {cpu: 100m, memory: 200Mi}}'
	assert_equal "$(admitted .spec.initContainers[0].securityContext.runAsGroup)" 1337

	attach "$OLD" --csi >new.yaml
	query new.yaml '.spec[].Worker.template | . * {apiVersion: "v1", kind: "Pod", metadata: {name: "p"}}' >pod.yaml
	assert_equal "$(admitted '.metadata.labels["sidecar.istio.io/inject"]')" false
}

@test "a key that ends in a no-break space is kept" {
	pod --- 'kind: Note' $'remarque\xc2\xa0: oui'
	assert_contains "$(attach "$OLD" -f pod.yaml)" $'remarque\xc2\xa0: oui'
}

@test "a job file past a limit is refused" {
	pod "    args: $(printf '[%.0s' {1..130})"
	refused 2 "more than 128 deep" "$OLD"
	pod '    args:' "$(seq -f '    - &a%g x' 1025)"
	refused 2 "at most 1024 anchors" "$OLD"
	seq -f 'k%g: v' 65537 >pod.yaml
	refused 2 "at most 65536 keys" "$OLD"
	pod '    args:' '    - &a x' "$(yes '    - &a [*a, *a]' | head -n 30)"
	refused 2 "over 32 MiB" "$OLD"
	pod
	refused 2 "name the sidecar" "$OLD" "${LAZY[@]}" --name "$(printf 'a%.0s' {1..58})"
	make_authority
	yes -- "$(<ca.pem)" | head -c 70000 >many.pem
	refused 1 "more than the 64 KiB" "$OLD" "${LAZY[@]}" --ca-file many.pem
	{ cat ca.pem && head -n 3 ca.pem; } >cut.pem
	refused 1 "cut.pem" "$OLD" "${LAZY[@]}" --ca-file cut.pem
}

@test "a runtime takes the sidecar that a TrainJob cannot, but only in a file without one" {
	cat >runtime.yaml <<-YAML
		apiVersion: trainer.kubeflow.org/v1alpha1
		kind: TrainingRuntime
		spec: {template: {spec: {replicatedJobs: [
		  {name: model-initializer, template: {spec: {template: {spec: {containers: [{name: init}]}}}}},
		  {name: node, template: {spec: {template: {spec: {containers: [{name: node}]}}}}}]}}}
	YAML
	cat runtime.yaml <(echo ---) <(sed 's/kind: /&Cluster/' runtime.yaml) | attach "$OLD" -f - "${LAZY[@]}" >out.yaml
	assert_equal "$(job_files json out.yaml | job_files pods | jq -r '.initContainers[0].name' | xargs)" \
		"null dataset-mount null dataset-mount"
	train_job
	assert_equal "$(cat runtime.yaml <(echo ---) train.yaml | attach "$OLD" -f - --trainer-version 2.1 --json | jq -c .objects)" \
		'[{"kind":"TrainJob","name":"t","pods":1}]'
}

@test "a change goes to the anchor, and every other byte stays" {
	attach "$OLD" -f "$REPO/tests/fixtures/jobs/anchors.yaml" >out.yaml
	run diff "$REPO/tests/fixtures/jobs/anchors.yaml" out.yaml
	assert_output "20a21,23
>             - name: dataset
>               mountPath: /data
>               readOnly: true
25a29,32
>           - name: dataset
>             image:
>               reference: \"$OLD\"
>               pullPolicy: IfNotPresent"
}

@test "random job files change only as intended, in any style and encoding" {
	job_files try "${FIRST_SEED:-1}" "${LAST_SEED:-40}"
}

@test "running again updates the digest, and keeps earlier choices and the user's own" {
	pod '  - {name: logs, image: busybox}'
	attach "$OLD" -f pod.yaml -i --name coco --mount-path /coco/ --sub-path ./train/ --container main
	sed -i 's/IfNotPresent/Always # mine/' pod.yaml
	cp pod.yaml first.yaml
	assert_equal "$(attach "$NEW" -f pod.yaml -i --json | jq -c '[.changed, .digest]')" "[true,\"${NEW#*@}\"]"
	assert_equal "$(<pod.yaml)" "$(sed "s|$OLD|$NEW|" first.yaml)"
	assert_equal "$(attach "$NEW" -f pod.yaml -i --json | jq .changed)" false
	assert_equal "$(query pod.yaml '[.spec.containers[].volumeMounts]')" \
		'[[{"name":"coco","mountPath":"/coco","readOnly":true,"subPath":"train"}],null]'
	attach "$NEW" -f pod.yaml -i --sub-path / --mount-path /moved
	assert_equal "$(query pod.yaml '.spec.containers[0].volumeMounts')" '[{"name":"coco","mountPath":"/moved","readOnly":true}]'
}

@test "a replica that is added later gets the others' volume name, path and directory" {
	local replica='{template: {spec: {containers: [{name: pytorch}]}}}'
	printf '%s\n' 'kind: PyTorchJob' 'spec:' '  pytorchReplicaSpecs:' "    Worker: $replica" >job.yaml
	attach "$OLD" -f job.yaml -i --name coco --mount-path /coco --sub-path train "${LAZY[@]}"
	sed -i "3a\\    Master: $replica" job.yaml
	echo "    Late: $replica" >>job.yaml
	attach "$NEW" -f job.yaml -i
	assert_equal "$(query job.yaml '.spec[][].template.spec | [.volumes[].image.reference,
		(.containers[].volumeMounts[] | .name, .mountPath, .subPath)] | join(" ")' | uniq -c | xargs)" \
		"3 $NEW coco /coco train"
}

@test "pods that stay without the dataset are reported" {
	printf '%s\n' 'kind: MPIJob' 'metadata: {name: m}' 'spec: {mpiReplicaSpecs: {' \
		' Launcher: {template: {spec: {containers: [{name: a}]}}},' \
		' Worker: {template: {spec: {containers: [{name: b}]}}}}}' --- 'apiVersion: kubeflow.org/v1' \
		'kind: PytorchJob' 'spec: {pytorchReplicaSpecs: {Worker: {template: {spec: {containers: [{name: b}]}}}}}' \
		--- 'kind: ConfigMap' 'data: {containers: none}' >job.yaml
	run --separate-stderr attach "$OLD" -f job.yaml -i --container b
	assert_error 0 'MPIJob "m": left out 1 pod template' "PytorchJob (kubeflow.org/v1) get no dataset"
	refute_contains "${stderr-}" ConfigMap
}

@test "two datasets live side by side, and each is updated alone" {
	pod
	attach "$OLD" -f pod.yaml -i
	attach "$OTHER" -f pod.yaml -i --name voc --mount-path /voc "${LAZY[@]}"
	attach "$NEW" -f pod.yaml -i --name second --mount-path /second
	attach "${NEW%b}0" -f pod.yaml -i
	attach "${OTHER%c}0" -f pod.yaml -i
	assert_equal "$(query pod.yaml '.spec.volumes[] | .name, .image.reference' | xargs)" \
		"dataset $OLD voc ${OTHER%c}0 second ${NEW%b}0"
	refused 2 "both hold this repository" "${NEW/:v2/:v3}"
}

@test "a clash of names or paths is an error that changes nothing" {
	pod '    volumeMounts: [{name: nfs, mountPath: /data/}, {name: out, mountPath: /work/out}]' \
		'  volumes: [{name: nfs, emptyDir: {}}, {name: x-cache, emptyDir: {}}]'
	refused 1 'already mounts the volume "nfs" at /data/' "$OLD"
	refused 1 "/work/out, inside /work" "$OLD" --mount-path /work
	refused 1 'a volume named "nfs"' "$OLD" --name nfs --mount-path /x --replace
	refused 1 'a volume named "x-cache"' "$OLD" --name x --mount-path /x "${LAZY[@]}"
	refused 2 'no pod has a container named "mian"' "$OLD" --container mian
	attach "$OLD" -f pod.yaml -i --mount-path /data/coco
	refused 1 "already holds another image" "$OTHER" --mount-path /voc
	refused 1 "another tag of this repository" "$NEW" --mount-path /val
	attach "$OTHER" -f pod.yaml -i --replace
	assert_equal "$(query pod.yaml '.spec.volumes[2:][].image.reference')" "$OTHER"

	printf '%s\n' 'kind: StatefulSet' 'spec:' '  volumeClaimTemplates: [{metadata: {name: dataset}}]' \
		'  template: {spec: {containers: [{name: a}]}}' >pod.yaml
	refused 1 'a volume named "dataset"' "$OLD"
	printf '%s\n' 'kind: JobSet' 'spec:' '  volumeClaimPolicies: [{templates: [{metadata: {name: dataset}}]}]' \
		'  replicatedJobs: [{name: a, template: {spec: {template: {spec: {containers: [{name: a}]}}}}}]' >pod.yaml
	refused 1 'a volume named "dataset"' "$OLD"
}

@test "bad files and flags are refused with the cause" {
	pod
	refused 2 "absolute path" "$OLD" --mount-path data
	refused 2 --sub-path "$OLD" --sub-path ../x
	refused 2 "not a name that Kubernetes takes" "$OLD" --name Data_Set
	refused 2 "give one" "$OLD" --lazy --native
	refused 2 "give one" "$OLD" --lazy --csi
	refused 2 "add --csi" "$OLD" --writable
	refused 2 "add --lazy" "$OLD" --cache-size 1G
	refused 2 "databake push" oci:layout:v1
	run attach "$OLD" -i -f - <pod.yaml
	assert_error 2 "-i needs a file"
	pod '    volumeMounts: {name: x}'
	refused 2 "is not a list of mappings" "$OLD"
	pod '   args: [x'
	refused 2 "pod.yaml:8: not valid YAML" "$OLD"
	pod '    args: {{ .Values.args }}'
	refused 2 "render it first" "$OLD"
	pod '  {{- with .Values.volumes }}' '  volumes:' '  {{- end }}'
	refused 2 "render it first" "$OLD"
	pod $'\xc2\xa0\xc2\xa0volumes: []'
	refused 2 "pod.yaml:8: the line holds a no-break space" "$OLD"
	pod --- $'\xef\xbb\xbfkind: Pod' 'spec: {}'
	refused 2 "pod.yaml:9: the line starts with a byte order mark" "$OLD"
	printf '%s\n' '{"kind": "Pod"}' '{"kind": "Pod"}' >pod.yaml
	refused 2 'put "---" between documents' "$OLD"
	printf 'apiVersion: example.com/v1\nkind: Job\n' >pod.yaml
	refused 2 "only Job (example.com/v1)" "$OLD"
	printf 'kind: PyTorchJob\nspec: {pytorchReplicaSpecs: {Worker: {tempalte: {}}}}\n' >pod.yaml
	refused 2 "Worker: \`template\` is missing" "$OLD"
	: >pod.yaml
	refused 2 "found no job" "$OLD"
	pod '  volumes:' "$(seq -f '  - {name: v%g}' 1025)"
	refused 2 "more than 1024 items" "$OLD"
	truncate -s 9M pod.yaml
	refused 1 "larger than the limit" "$OLD"
}

@test "-i keeps a symlink and the mode, and a failed write loses nothing" {
	pod "    args: [$(printf 'x%.0s' {1..2000})]"
	mkdir real
	mv pod.yaml real/
	chmod 664 real/pod.yaml
	ln -s real/pod.yaml pod.yaml
	cp pod.yaml before.yaml
	run bash -c 'ulimit -f 1 && exec "$@"' - databake k8s attach "$OLD" -f pod.yaml -i
	assert_error 1 "change pod.yaml"
	assert cmp pod.yaml before.yaml
	assert_equal "$(umask 077 && attach "$OLD" -f pod.yaml -i)" ""
	assert_equal "$(readlink pod.yaml) $(stat -c %a real/pod.yaml) $(ls -A real)" "real/pod.yaml 664 pod.yaml"
	assert_equal "$(query real/pod.yaml '.spec.volumes[0].image.reference')" "$OLD"
}

@test "users' text stays text, for PyYAML and for kubectl" {
	need_api_server
	pod
	printf '%s\n' --- '{apiVersion: v1, kind: Pod, metadata: {name: q}, spec: {containers: [{name: a, image: b}]}}' >>pod.yaml
	# shellcheck disable=SC2016
	local path='/a: b #c,"$(X)"\ é]'
	for word in on 1e3 0644; do
		attach "$OLD" -f pod.yaml --name $word --sub-path $word --pull-secret $word --mount-path "$path" >out.yaml
		local filter='[.imagePullSecrets[0].name, (.containers[0].volumeMounts[0] | .name, .subPath, .mountPath)] | map(strings) | join(" ")'
		assert_equal "$(stored out.yaml "$filter" | uniq)" "$word $word $word $path"
		assert_equal "$(query out.yaml ".spec | $filter" | uniq)" "$word $word $word $path"
	done
	attach "$OLD" --mount-path "$path" >out.yaml
	assert_equal "$(query out.yaml '.spec[].Master.template.spec.containers[0].command[2]')" "${path/\$/\$\$}"
}

@test "the sidecar gets a bounded cache, the login and the certificates but no key" {
	make_authority
	cat ca.key ca.pem >both.pem
	pod '  initContainers: [{name: index, image: busybox}]'
	cp pod.yaml first.yaml
	attach "$OLD" -f pod.yaml -i "${LAZY[@]}" --cache-size 1000MiB --pull-secret login --ca-file both.pem --container main --container index
	assert_equal "$(query pod.yaml '.metadata.annotations[]')" "$(<ca.pem)"
	assert_equal "$(query pod.yaml '.spec.volumes[1:3][] | .emptyDir.sizeLimit // .secret.secretName' | xargs)" "1164Mi login"
	assert_equal "$(query pod.yaml '.spec.initContainers[] | .name, .volumeMounts[0].mountPropagation' | xargs)" \
		"dataset-mount Bidirectional index HostToContainer"

	sed -i 's/--foreground/&, --prefetch/' pod.yaml
	cp pod.yaml lazy.yaml
	attach "$NEW" -f pod.yaml -i --lazy
	assert_equal "$(<pod.yaml)" "$(sed "s|$OLD|$NEW|" lazy.yaml)"
	attach "$NEW" -f pod.yaml -i --lazy --cache-size 2000MiB
	assert_equal "$(diff lazy.yaml pod.yaml | grep '^>' | grep -o 'cache-size=[0-9]*\|[0-9]\{4\}Mi' | xargs)" \
		"cache-size=2097152000 2264Mi"
	assert_equal "$(attach "$OLD" -f pod.yaml)" "$(attach "$OLD" -f first.yaml --pull-secret login --container main --container index)"

	openssl x509 -in ca.pem -outform DER -out ca.der
	attach "$OLD" -f first.yaml "${LAZY[@]}" --ca-file ca.der >out.yaml
	assert_equal "$(query out.yaml '.metadata.annotations[]')" "$(<ca.pem)"
	run attach "$OLD" -f first.yaml --lazy
	assert_error 0 "must already be on the nodes"
}

@test "a tag is pinned to what the registry has, and what cannot be mounted is refused" {
	need docker-registry crane
	start_registry
	put data/train/a
	databake build -q data -t "$REGISTRY/coco:v1" --push
	databake build -q data -t "$REGISTRY/coco:tar" --push --format tar
	databake build -q data -t "$REGISTRY/coco:sq" --push --format squashfs
	pod
	for flag in "" --native --lazy --native ""; do
		local tag=v1
		[[ $flag != --native ]] || tag=v1-erofs
		attach "$REGISTRY/coco:v1" -f pod.yaml -i --sub-path train $flag
		assert_equal "$(grep -o "$REGISTRY/[^\"]*" pod.yaml)" "$REGISTRY/coco:$tag@$(crane digest "$REGISTRY/coco:$tag")"
	done
	assert_equal "$(databake k8s preload "$REGISTRY/coco:v1" --native --json | jq -r .digest)" "$(crane digest "$REGISTRY/coco:v1-erofs")"
	refused 1 "name one of its tags" "$REGISTRY/coco:v2"
	refused 1 --sub-path "$REGISTRY/coco:v1" --sub-path val
	refused 1 "not a directory" "$REGISTRY/coco:v1" --sub-path train/a
	refused 1 "no EROFS layers" "$REGISTRY/coco:tar" --native
	refused 1 "no EROFS layers" "$REGISTRY/coco:sq" --native
	refused 1 "only tar layers" "$REGISTRY/coco:tar" --lazy
	run attach "$REGISTRY/coco:tar" -f pod.yaml --csi
	assert_error 0 "pulls it whole"
	attach "$REGISTRY/coco:sq-squashfs" -f pod.yaml --csi
	refused 1 "mounts SquashFS" "$REGISTRY/coco:sq-squashfs"
}

@test "preload prints a DaemonSet whose pods mount the dataset, even in a restricted namespace" {
	need_api_server
	kubectl create namespace locked
	kubectl label namespace locked pod-security.kubernetes.io/warn=restricted
	databake k8s preload "$OLD" -n locked --pull-secret login --node-selector example.com/gpu=true >set.yaml
	run --separate-stderr stored set.yaml '[.volumes[0].image.reference, .containers[0].volumeMounts[0].name,
		.imagePullSecrets[0].name, .nodeSelector]'
	assert_output "[\"$OLD\",\"dataset\",\"login\",{\"example.com/gpu\":\"true\"}]"
	assert_equal "${stderr-unset}" ""
	assert_matches "$(jq -r .metadata.name stored.json)" '^coco-[0-9a-f]{8}-preload$'
	assert_equal "$(jq -r '.spec.template.metadata.labels | .["databake.io/lazy"], .["sidecar.istio.io/inject"]' stored.json | xargs)" \
		"false false"

	databake k8s preload "$OLD" -n locked --pull-secret login --csi --databake-image localhost/databake:test >set.yaml
	run --separate-stderr stored set.yaml '[(.volumes[0].csi | .volumeAttributes[], .nodePublishSecretRef.name),
		(.containers[] | .image, .readinessProbe.exec.command[])] | join(" ")'
	assert_output "all $OLD login localhost/databake:test databake mount --check --cached /data"
	assert_equal "${stderr-unset}" ""
	run databake k8s preload "$OLD" --csi --native
	assert_error 2 "leave out --csi"
	run databake k8s preload "$OLD" --node-selector a=b,c=d
	assert_error 2 "repeat the flag"
}

@test "the names of a DaemonSet and of a new job differ between repositories, and stay for a new version" {
	local long digest=${OLD#*@} repository
	long=$(printf 'x%.0s' {1..70})
	for repository in a.example/{one/coco,two/coco,co_co,co.co,"$long"1,"$long"2} {b.example,a.example:5000}/one/coco; do
		databake k8s preload "$repository:v1@$digest" --json | jq -r .name >>names
		databake k8s attach -q "$repository:v1@$digest" --json | jq -r '.objects[0].name' >>names
	done
	assert_equal "$(sort -u names | wc -l)" 16
	assert_equal "$(databake k8s preload "a.example/one/coco:v2@${NEW#*@}" --json | jq -r .name)" "$(head -n 1 names)"
}

@test "a sidecar does without TLS only for the registry that it was told to" {
	pod
	attach "$OLD" -f pod.yaml -i "${LAZY[@]}" --plain-http --skip-tls-verify
	attach "$OTHER" -f pod.yaml -i --lazy --replace
	assert_equal "$(grep -oe --plain-http -e --skip-tls-verify pod.yaml | wc -l)" 2
	attach "registry.example/${OLD#*/}" -f pod.yaml -i --lazy --replace
	refute grep -e --plain-http -e --skip-tls-verify pod.yaml
}
