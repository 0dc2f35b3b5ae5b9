#!/usr/bin/env bash
# soak.sh SEED FIRST_ROUND ROUNDS: run by tests/e2e/soak.bats. Prints the totals, and on stderr the rounds that failed.
#
# A round pushes a random tree, edits it and pushes it again, each time through faults on both sides and a kill. The
# digest must be a clean build's, and the kernel's mount and a lazy one must show the tree. It is then copied,
# tagged and pruned, with more kills. All that a round draws comes
# from the seed and its number, so it can be played alone; only the order of concurrent requests differs.
set -e
shopt -s inherit_errexit

for library in assert servers build formats git minio proxy registry web soak_faults soak_sources; do
	# shellcheck disable=SC1090 # each is checked by itself
	source "$REPO/tests/lib/$library.bash"
done

ALL_FORMATS=("" "" "--no-tar" "--compress lz4" "--compress zstd --no-tar" "--format squashfs" "--format tar --compress zstd"
	"--format squashfs --compress gzip" "--format squashfs --compress lz4 --no-tar" "--format tar --compress gzip")

# pick NAME CHOICE...: without a subshell, which would draw from a seed of its own.
pick() {
	local choices=("${@:2}")
	printf -v "$1" %s "${choices[RANDOM % ${#choices[@]}]}"
}

# tally WHAT COUNT
tally() {
	echo "$2 $1" >>"$(scope_dir)/tally"
}

tag_digest() {
	curl -sSI -H 'Accept: application/vnd.oci.image.index.v1+json' "http://$REGISTRY/v2/round-$ROUND/manifests/v1" |
		tr -d '\r' | awk 'tolower($1) == "docker-content-digest:" { print $2 }'
}

# build_in_shards RUNNER SHARDS DESTINATION...: builds SOURCE, with RUNNER in place of databake.
build_in_shards() {
	local shard id=build-$RANDOM build=(build "${SOURCE[@]}" "${OPTIONS[@]}" "${@:3}")
	if (($2 == 1)); then
		"$1" "${build[@]}"
		return
	fi
	for ((shard = 0; shard < $2; shard++)); do
		"$1" "${build[@]}" --shard "$shard/$2" --build-id "$id"
	done
	"$1" assemble --shards "$2" --build-id "$id" "${@:3:2}"
}

run_once() {
	databake "$@" -q --json >result.json
}

# A killed command is run again, unless the build is to be abandoned.
run_past_the_kill() {
	[[ -z $ABANDONED ]] || return 0
	run_until_killed databake "$@" -q --json >result.json
	[[ -n $KILLED ]] || return 0
	TAG_AT_KILL=$(tag_digest)
	ABANDONED=$MAY_ABANDON
	[[ -n $ABANDONED ]] || run_once "$@" < <(cat "$INPUT")
}

# push_tree [abandon]: leaves the result in result.json.
push_tree() {
	local before jobs
	offer_tree
	pick jobs 1 2 4 9
	pick SHARDS 1 1 1 2 3
	[[ $KIND != pipe ]] || SHARDS=1
	OPTIONS=("${IMAGE_OPTIONS[@]}" --jobs "$jobs")
	echo "push ${SOURCE[*]} ${OPTIONS[*]}, in $SHARDS shards${1:+, abandoned if killed}"
	start_push_faults
	before=$(tag_digest)
	TAG_AT_KILL=$before MAY_ABANDON=${1-} ABANDONED=
	build_in_shards run_past_the_kill "$SHARDS" -t "$PROXY/round-$ROUND:v1" --push
	stop_faults
	[[ -z $ABANDONED ]] || return 0
	DIGEST=$(jq -r .digest result.json)
	assert_equal "$(tag_digest)" "$DIGEST"
	[[ $TAG_AT_KILL == "$before" ]] || assert_equal "$TAG_AT_KILL" "$DIGEST"
	tally "layers reused" "$(jq .reused_layers result.json)"
	tally "sharded builds" $((SHARDS > 1))
}

# From local files into an empty layout. Only a set of archives is cut otherwise by shards than by one machine.
assert_clean_build_agrees() {
	[[ $KIND == archives ]] || SHARDS=1
	SOURCE=("${LOCAL_SOURCE[@]}") OPTIONS=("${IMAGE_OPTIONS[@]}")
	build_in_shards run_once "$SHARDS" -o clean
	[[ $DIGEST != "$(jq -r .digest result.json)" ]] || return 0
	fail "a clean build has another digest than $DIGEST" "$(databake diff oci:clean "$REGISTRY/round-$ROUND:v1")"
}

# assert_mounts_tree kernel|fuse OPTION...
assert_mounts_tree() {
	mounts_as tree databake mount -q --json "$PROXY/round-$ROUND:v1" --cache-dir "cache-$1" "${@:2}" >mount.json
	assert_equal "$(jq -r .method mount.json)" "$1"
}

# Nothing mounts a tar, so those images go through one filesystem file.
assert_mounts_agree() {
	local lazy
	start_read_faults "pull faults"
	if [[ $FORMAT == *"format tar"* ]]; then
		databake pull -q "$PROXY/round-$ROUND:v1" --file whole.erofs
		mounts_as tree mount -o loop,ro whole.erofs
	else
		assert_mounts_tree kernel
		start_read_faults "lazy mount faults" "header=^Range: nth=$((RANDOM % 20 + 2)) do=corrupt"
		pick lazy --lazy --lazy --prefetch
		assert_mounts_tree fuse "$lazy"
	fi
	stop_faults
}

# cut_short ARGUMENT...: databake, killed within 90 ms unless it has succeeded by then.
cut_short() {
	local status=0
	timeout --foreground -s KILL "0.0$((RANDOM % 80 + 10))" databake "$@" >/dev/null || status=$?
	((status == 0 || status == 124 || status == 137))
}

# The copy must outlive the removal of its other tags and of an earlier version, and be gone with its last tag.
assert_lifecycle_holds() {
	local copy=$REGISTRY/copy-$ROUND
	echo "$ROUND" >earlier.txt
	databake build -q earlier.txt -t "$copy:earlier" --push >/dev/null
	start_push_faults
	run_until_killed databake copy -q "$REGISTRY/round-$ROUND:v1" "$PROXY/copy-$ROUND:v1"
	databake copy -q "$REGISTRY/round-$ROUND:v1" "$PROXY/copy-$ROUND:v1"
	stop_faults
	databake tag -q "$copy:v1" prod spare >/dev/null
	cut_short rm -q "$copy:spare"
	cut_short prune -q "$copy" --match earlier --match spare --keep 0 --yes
	databake prune -q "$copy" --match earlier --match spare --keep 0 --yes
	assert_equal "$(databake list --json "$copy" | jq -r '.[] | .reference + "@" + .digest' | sort | xargs)" "$copy:prod@$DIGEST $copy:v1@$DIGEST"
	databake verify -q "$copy:prod" >/dev/null
	databake rm -q "$copy:prod" "$copy:v1" >/dev/null
	assert_equal "$(databake list -q --json "$copy" | jq length)" 0
}

play_round() {
	local layer_size abandon
	RANDOM=$(cksum <<<"$SEED $ROUND" | cut -d ' ' -f 1)
	choose_source $((SEED + ROUND))
	pick FORMAT "${ALL_FORMATS[@]}"
	pick layer_size 300K 1M 64M
	pick abandon "" "" abandon
	read -ra IMAGE_OPTIONS <<<"$FORMAT --layer-size $layer_size"
	python3 "$REPO/tests/tools/random_tree.py" "$RANDOM" tree
	push_tree "$abandon"
	python3 "$REPO/tests/tools/edit_tree.py" "$RANDOM" tree
	push_tree
	assert_clean_build_agrees
	assert_mounts_agree
	assert_lifecycle_holds
}

# Plays ROUND in a directory that NFS and nginx serve. Where a command is a condition, set -e is off within it; hence wait.
run_round() {
	local folder=$NFS_ROOT/open/$ROUND
	rm -rf "$NFS_ROOT"/open/* "${REGISTRY_ROOT:?}"/* "$FORGE_ROOT"/{*.git,objects}
	mkdir "$folder"
	(
		cd "$folder"
		export XDG_STATE_HOME=$folder
		trap 'echo "status $? at ${BASH_SOURCE[0]##*/}:$LINENO, in ${FUNCNAME[*]}" >&2' ERR
		set -E
		play_round
	) >"$folder/log" 2>&1 &
	! wait $! || return 0
	echo "failed: make soak SOAK_SEED=$SEED SOAK_FIRST=$ROUND SOAK_ROUNDS=1"
	grep -ahsv ' dangles: ' "$folder/log" "$folder/databake/mount.log" | cut -c 1-300
	stop_faults
	FAILED=$((FAILED + 1))
}

SEED=$1 FAILED=0
start_registry
start_source_servers
for ((ROUND = $2; ROUND < $2 + $3; ROUND++)); do
	run_round >&2
done
totals=$(awk '{ count = $1; $1 = ""; sum[$0] += count } END { for (what in sum) print sum[what] what }' \
	"$(scope_dir)/tally" | sort -k 2 | paste -sd , | sed 's/,/, /g')
echo "seed $SEED, $3 rounds: $totals"
((FAILED == 0)) || fail "$FAILED of $3 rounds failed; $totals"
# A fault that never struck proves nothing. A round or two may well miss a kind.
(($3 < 3)) || refute grep -E '(^|, )0 [a-z ]*(faults|kills)' <<<"$totals"
