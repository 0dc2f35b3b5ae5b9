# Builds in shards, measured against a build on one machine. Load it after common and build.
# shellcheck disable=SC2154 # bats sets output

# For setup_file: exports DATA, a directory of 60 files, and ARCHIVES, six tars of the directories part0 to part5 beside it.
make_shard_sources() {
	local number
	export DATA=$PWD/data ARCHIVES=$PWD/archives
	make_files data 60 20000
	mkdir archives
	for number in 0 1 2 3 4 5; do
		make_files "part$number/p$number" 10 20000 "$number"
		tar -czf "archives/part$number.tgz" -C "part$number" .
	done
}

# shards N BUILD_ARGUMENT...: all N at once, under the id $ID. Shard I leaves its result in shard-I.json.
shards() {
	local number pids=() pid
	rm -f shard-*.json
	for ((number = 0; number < $1; number++)); do
		shard "$number/$1" "${@:2}" 3>&- &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid" || return; done
}

# shard I/N BUILD_ARGUMENT...
shard() {
	databake build -q --json --shard "$1" --build-id "${ID:-job}" --layer-size 100K "${@:2}" >"shard-${1%/*}.json"
}

# assemble N ARGUMENT...
assemble() {
	run --separate-stderr databake assemble --json --shards "$1" --build-id "${ID:-job}" "${@:2}"
}

# assert_as_one_machine BUILD_ARGUMENT...: of the last assemble.
assert_as_one_machine() {
	local alone
	assert_success || return
	rm -rf alone
	alone=$(databake build -q --json -o alone --layer-size 100K "$@") || return
	assert_equal "$(jq -c '[.digest, .files, .bytes, .layers, keys]' <<<"$output")" \
		"$(jq -c '[.digest, .files, .bytes, .layers, keys]' <<<"$alone")"
}

tags_of() {
	jq -r '[.manifests[].annotations["org.opencontainers.image.ref.name"] // empty] | sort | join(" ")' "$1/index.json"
}

# assert_unpublished PART...: the last assemble failed, said every PART, and left ./out with no image.
assert_unpublished() {
	assert_error 1 "$@" && refute_contains " $(tags_of out)" " latest"
}
