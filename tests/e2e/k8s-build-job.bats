# What `k8s build-job` prints. cluster.bats runs it; here PyYAML reads it, and the pods' commands run on this machine.
# shellcheck disable=SC2016 # variables that the pods fill in

load ../lib/common
load ../lib/build

IMAGE=127.0.0.1:1/team/data:v1

setup() {
	common_setup
	need jq
	need_python_module yaml
	export DATABAKE_IMAGE=127.0.0.1:1/databake:test
}

yaml_to_json() {
	/usr/bin/python3 -c 'import json, sys, yaml; json.dump(list(yaml.safe_load_all(sys.stdin)), sys.stdout)'
}

# print_jobs ARGUMENT...: sets `jobs` and `recipe`, as JSON.
print_jobs() {
	run --separate-stderr databake k8s build-job --shards 2 "$@"
	assert_success
	jobs=$(yaml_to_json <<<"$output")
	recipe=$(jq -r '.[0].spec.template.metadata.annotations["io.databake.recipe"]' <<<"$jobs" | yaml_to_json | jq '.[0]')
}

# refused PART ARGUMENT...
refused() {
	run --separate-stderr databake k8s build-job --shards 2 -t "$IMAGE" "${@:2}"
	assert_error 2 "$1"
	assert_output ""
	refute_contains "${stderr-}" hunter2
}

# run_job NUMBER [INDEX]: its container's command, with the current directory for the pod's root.
run_job() {
	local moves="s#/(claims|recipe|scratch|dev)\\b#$PWD/\\1#g" path key arguments
	mkdir -p recipe scratch dev
	while read -r path key; do
		jq -j --arg key "$key" ".[$1].spec.template.metadata.annotations[\$key]" <<<"$jobs" | sed -E "$moves" >"recipe/$path"
	done < <(jq -r ".[$1].spec.template.spec.volumes[].downwardAPI.items[]? |
		\"\\(.path) \\(.fieldRef.fieldPath[22:-2])\"" <<<"$jobs")
	mapfile -t arguments < <(jq -r ".[$1].spec.template.spec.containers[0].args[]" <<<"$jobs" |
		sed -E -e "$moves" -e "s/\\$\\(JOB_COMPLETION_INDEX\\)/${2:-}/")
	databake "${arguments[@]}"
}

@test "build flags reach the shards, which make in a claim's layout what one machine makes" {
	make_files claims/raw/set 40 5000
	put claims/raw/set/notes.txt
	printf 'old,new\r\nclass1/00001.bin,moved/one.bin\r\n' >map.csv
	flags=(--exclude '*.txt' --into 'no' --path-map map.csv --layer-size 32Ki --format squashfs --compress lz4 -t v1
		--label 'a=${HOME} $(x) "y": #z' --annotation 'n=1.10' --no-unpack --extract=2 --on-conflict last)
	alone=$(databake build -q claims/raw/set -o alone "${flags[@]}")
	print_jobs pvc://raw/set -o pvc://out/layout "${flags[@]}"
	rm map.csv
	mkdir claims/out
	run_job 0 0
	run_job 0 1
	assert_equal "$(run_job 1)" "oci:$PWD/claims/out/layout:v1@${alone#*@}"
	assert_equal "$(jq -c 'map([.spec.template.spec.volumes[].persistentVolumeClaim | values | [.claimName, .readOnly]] | sort)' \
		<<<"$jobs")" '[[["out",false],["raw",true]],[["out",false]]]'
}

@test "memory in thousandths of a byte is refused" {
	run databake k8s build-job s3://bucket/train -t "$IMAGE" --shards 2 --memory 512m
	assert_error 2 "thousandths of a byte" "write 512Mi"
}

@test "both Jobs get the account, the Secrets and one build id, which is new each time" {
	print_jobs s3://bucket/train -t "$IMAGE" --service-account baker --env-from-secret aws --env-from-secret hub \
		--registry-secret push -n ml --parallelism 1 --wait 3d --node-selector pool=io --cpu .5 --memory 500Mi
	assert_equal "$(jq -c 'map([.metadata.namespace, (.spec.template.spec | .serviceAccountName, .nodeSelector.pool,
		.imagePullSecrets[0].name, .containers[0].envFrom[].secretRef.name)]) | unique' <<<"$jobs")" \
		'[["ml","baker","io","push","aws","hub"]]'
	assert_equal "$(jq -c '.[0].spec | [.completionMode, .completions, .parallelism]' <<<"$jobs")" '["Indexed",2,1]'
	assert_contains "$output" --wait=3d
	assert_contains "${stderr-}" "in a pod, 127.0.0.1:1 is the pod itself"
	assert_equal "$(grep -- --build-id <<<"$output" | uniq -c | awk '{print $1}')" 2
	first=$(jq -r '.[0].metadata.name' <<<"$jobs")
	assert_matches "$first" '^data-[0-9a-f]{8}-shards$'
	print_jobs s3://bucket/train -t "$IMAGE"
	refute_contains "$output" "$first"
	assert_equal "$(databake k8s build-job s3://b/k -t "$IMAGE" --shards 2 --build-id 7 --json | jq -r .manifest)" \
		"$(databake k8s build-job s3://b/k -t "$IMAGE" --shards 2 --build-id 7)"
}

@test "every remote kind of source is passed on as it was written" {
	sources=(s3://b/k oss://b/k hf://datasets/a/b 'nfs://server/export?uid=7' 'git+https://git.invalid/a#ref=v1&path=p'
		git@git.invalid:a/b.git git+ssh://git@git.invalid/a 'https://web.invalid/{00..15}.tar?download=true' "image:$IMAGE")
	print_jobs "${sources[@]}" -t "$IMAGE"
	assert_equal "$(jq -r '.sources[].from' <<<"$recipe")" "$(printf '%s\n' "${sources[@]}")"
}

@test "a recipe's variables are filled in here, but for those that may be secrets" {
	mkdir sub
	cat >sub/r.yaml <<-'YAML'
		image: 127.0.0.1:1/data:${TAG}
		scratch: pvc://fast/tmp
		sources:
		  - from: https://me:${TOKEN}@web.invalid/a.tar?sig=${SIGNATURE}
		    into: ${TAG}
		    header: {Authorization: "Bearer ${TOKEN}"}
		  - pvc://raw
		  - urls:pvc://raw/links.tsv
	YAML
	export TAG=v7 TOKEN=hunter2
	print_jobs -f sub/r.yaml --env-from-secret web
	refute_contains "$output" hunter2
	assert_equal "$(jq -c '[.image[0], .scratch, (.sources[] | .from), .sources[0].into, .sources[0].header[0]]' <<<"$recipe")" \
		'["127.0.0.1:1/data:v7","/claims/fast/tmp","https://me:${TOKEN}@web.invalid/a.tar?sig=${SIGNATURE}","/claims/raw","urls:/claims/raw/links.tsv","v7","Authorization: Bearer ${TOKEN}"]'
	refused --env-from-secret -f sub/r.yaml
}

@test "what may be a secret is neither printed nor repeated" {
	refused '${NAME}' https://me:hunter2@web.invalid/a.tar
	refused '${NAME}' git+https://hunter2@git.invalid/a.git
	refused '${NAME}' 'https://me:hunter2/x@web.invalid/a.tar'
	refused '${NAME}' 'https://web.invalid/a.tar?a=${A}&sig=hunter2'
	refused '${NAME}' 'https://web.invalid/get?download=https://cdn.invalid/a.tar&sig=hunter2'
	refused '${NAME}' https://web.invalid/a.tar --header 'X-Api-Key: hunter2'
	refused --endpoint s3://b/k --endpoint https://me:hunter2@store.invalid
	printf 'name\turl\na\thttps://web.invalid/a?oh=hunter2\n' | iconv -t UTF-16 >links.tsv
	refused pvc://CLAIM/PATH urls:links.tsv
}

@test "what only this machine has is refused, with the way out" {
	for source in . - image:oci:layout git+file:///repo; do
		refused pvc://CLAIM/PATH "$source"
	done
	refused pvc://CLAIM/PATH s3://b/k -o layout
	refused pvc://CLAIM/PATH s3://b/k --scratch /tmp
	refused "is on this machine" s3://b/k --cache-from oci:layout
	refused absent.csv s3://b/k --path-map absent.csv
	seq -f 'https://web.invalid/%g.tar' 20000 >links.txt
	refused pvc://CLAIM/PATH urls:links.txt
}

@test "flags that Kubernetes or the shards would reject are refused at once" {
	refused "s4:// is not a kind of source" s4://b/k
	refused --no-tar s3://b/k --format tar --no-tar
	refused "not a name" pvc://Raw/a
	refused "not a name" pvc:///a
	refused .. pvc://raw/../../etc
	refused --shards s3://b/k --shard 0/2
	refused --file s3://b/k --file x.sqfs
	refused --dry-run s3://b/k --dry-run
	refused --push=false s3://b/k --push=false
	refused "repeat the flag" s3://b/k --node-selector pool=io,zone=a
	refused "not a quantity" s3://b/k --cpu .
	refused 2Gi s3://b/k --memory 2GB
	refused 30m s3://b/k --wait soon
	refused "at most 51" s3://b/k --name "$(printf 'a%.0s' {1..52})"
	refused UTF-8 s3://b/k --include $'caf\xe9'
	refused digest s3://b/k -t "$IMAGE@sha256:$(printf '0%.0s' {1..64})"
	run -2 databake k8s build-job s3://b/k -t "$IMAGE"
	assert_error 2 "--shards is missing"
}

@test "builds of different images get different Jobs, though they share an id" {
	for image in a.example/{one/set:v1,one/set:v2,two/set:v1} b.example/one/set:v1; do
		databake k8s build-job -q s3://b/k -t "$image" --shards 2 --build-id nightly --json | jq -r .name >>names
	done
	assert_equal "$(sort -u names | wc -l)" 4
}

@test "the example is what its own command prints" {
	example=$REPO/examples/kubernetes/build-job.yaml
	assert_equal "$(sed -n 's/^#  //p' "$example" | bash | yaml_to_json)" "$(yaml_to_json <"$example")"
}
