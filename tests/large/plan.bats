# A dry run of 22 million files and 10 TB, from a generated listing, and each piece of its advice followed.
# shellcheck disable=SC2154 # bats sets stderr

load ../lib/common
load ../lib/web
load ../lib/build
load ../lib/mount

# plan NAME ARGUMENT...: leaves NAME.json and NAME.messages in $PLANS, and prints what it cost.
plan() {
	/usr/bin/time -o "$PLANS/$1.cost" -f '%e %U %S %M' \
		databake build s3://data --endpoint "$STANDIN" --anonymous --dry-run --json "${@:2}" \
		>"$PLANS/$1.json" 2>"$PLANS/$1.messages" || fail "$(<"$PLANS/$1.messages")" || return
	awk -v what="$(jq -r '"\(.layers) layers, a manifest of \(.manifest_bytes) bytes"' "$PLANS/$1.json")" -v name="$1" \
		'{ printf "# %s: %s; %.0f s, %.0f s of processor time, %.2f GB\n", name, what, $1, $2 + $3, $4 * 1024 / 1e9 }' \
		"$PLANS/$1.cost" >&3
}

setup_file() {
	common_setup
	export PLANS=$PWD STANDIN
	have jq /usr/bin/time || return 0
	start_standin generated_bucket 22000
	plan default
}

setup() {
	common_setup
	need jq curl /usr/bin/time
	ADVICE=$(<"$PLANS/default.messages")
}

@test "the plan holds every file, in layers that GHCR takes and a manifest under 4 MB, with no scratch" {
	assert_equal "$(jq -c '{files, bytes}' "$PLANS/default.json")" "$(curl -fsS "$STANDIN/totals" | jq -c .)"
	assert jq -e '.files == 22e6 and .bytes > 1e13 and .manifest_bytes < 4e6 and .scratch_bytes == 0' "$PLANS/default.json"
	assert jq -e '([.plan[].files] | add) == .files and ([.plan[].size] | max) <= 1e10' "$PLANS/default.json"
	# Peak memory, in KiB.
	assert test "$(cut -d ' ' -f 4 "$PLANS/default.cost")" -lt $((4 << 20))
}

@test "the advised --max-layer-size gives as few layers as promised, and no warning" {
	assert_contains "$ADVICE" "No runtime mounts more than 500"
	assert_matches "$ADVICE" "--max-layer-size ([0-9]+G) should give at most 120"
	plan larger --max-layer-size "${BASH_REMATCH[1]}"
	# Fewer than 90 would mean that the advice asks much more of a registry than it must.
	assert jq -e '.files == 22e6 and .layers <= 120 and .layers >= 90' "$PLANS/larger.json"
	refute_contains "$(<"$PLANS/larger.messages")" warning
}

@test "the advised shards each get an even share, and that advice goes away" {
	assert_contains "$ADVICE" "--shard I/N"
	plan shard --shard 3/8
	assert jq -se '.[0].bytes / 8 - .[1].bytes | fabs < 1e10' "$PLANS"/{default,shard}.json
	refute_contains "$(<"$PLANS/shard.messages")" "--shard"
}

@test "the advised lazy mount takes an image of that many layers" {
	need_fuse
	local layers
	assert_contains "$ADVICE" "needs space for all 10.0 TB of files; \`databake mount --lazy\`"
	layers=$(jq .layers "$PLANS/default.json")
	make_files data "$layers" 100
	bake data -o out --layer-size 4KiB
	assert_equal "$(field layers)" "$layers"
	mount_image oci:out mnt --lazy --cache-dir cache
	same_tree data mnt
}
