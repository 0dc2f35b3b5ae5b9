#!/usr/bin/env bats
# Builds in shards. The measure is a build on one machine, which the other files check against outside readers.
# shellcheck disable=SC2154,SC2030,SC2031

load ../lib/common
load ../lib/readers
load ../lib/web
load ../lib/build
load ../lib/registry
load ../lib/proxy
load ../lib/slurm
load ../lib/shards

setup_file() {
	common_setup
	make_shard_sources
	if have docker-registry; then start_registry; fi
	let_files_age
}

setup() {
	common_setup
	work_in_memory
}

@test "random trees in a random number of shards give the digest of one machine" {
	local seed count
	for seed in ${SEEDS:-1 2 3}; do
		RANDOM=$seed
		count=$((RANDOM % 7 + 2))
		echo "seed $seed, $count shards"
		python3 "$REPO/tests/tools/random_tree.py" "$seed" "tree$seed"
		shards "$count" "tree$seed" -o "out$seed"
		assemble "$count" -o "out$seed"
		assert_as_one_machine "tree$seed"
		assert_equal "$(tags_of "out$seed")" "latest latest-erofs"
		assert_equal "$(find "out$seed" -name '.*')" ""
	done
}

@test "random archives that overlap give the digest of one machine" {
	local seed rule
	for seed in ${SEEDS:-1}; do
		rule=$( ((seed % 2)) && echo first || echo last)
		for number in 0 1 2; do
			python3 "$REPO/tests/tools/random_tree.py" "$seed$number" "tree$seed$number"
			make_files "tree$seed$number" 30 5000 "$((number / 2))"
			tar -cf "$seed-$number.tar" --transform "flags=rh;s,^\./\([^c]\),./$number/\1," -C "tree$seed$number" .
		done
		shards 3 "$seed"-?.tar "$DATA" --unpack --on-conflict "$rule" -o "out$seed"
		assemble 3 -o "out$seed"
		assert_as_one_machine "$seed"-?.tar "$DATA" --unpack --on-conflict "$rule"
	done
}

@test "shards with copies of their own, at other paths and times, agree and share the bytes evenly" {
	for number in 0 1 2; do
		cp -r "$DATA" "mount$number"
		find "mount$number" -exec touch -d "200$number-01-01" {} +
		shard "$number/3" "mount$number" -o out
	done
	assemble 3 -o out
	assert_as_one_machine "$DATA"
	assert_equal "$(field fetched_bytes)" 1200000
	assert jq -se 'map(.fetched_bytes) | max - min <= 100000' shard-?.json
	untar_layout out tree
	same_tree "$DATA" tree
}

@test "assemble takes the format, the labels and the date from the shards" {
	local flags
	for flags in "--no-tar --erofs-media-type application/x.erofs" "--compress lz4" "--format squashfs" \
		"--format squashfs --compress gzip:1 --no-tar" "--format tar" "--format tar --compress gzip"; do
		echo "$flags"
		read -ra flags <<<"$flags --label a=1 --label b=é --annotation c=d"
		rm -rf out
		SOURCE_DATE_EPOCH=86400 shards 2 "$DATA" -o out "${flags[@]}"
		assemble 2 -o out
		SOURCE_DATE_EPOCH=86400 assert_as_one_machine "$DATA" "${flags[@]}"
		assert_equal "$(tags_of out)" "$(tags_of alone)"
		native=$(field native_reference)
		assemble 2 -o out
		assert_equal "$(field native_reference)" "$native"
	done
}

@test "in a registry: several tags, no shard tags left, a harmless second run, and reuse by the next build" {
	need docker-registry skopeo
	local name=$REGISTRY/tags names digest
	names=(-t "$name:v1" -t "$name:stable" -t "$REGISTRY/mirror:v1")
	shards 3 "$DATA" "${names[@]}" --push
	refute_contains "$(registry_tags tags | xargs) " " v1 "
	assemble 3 "${names[@]}" --digest-file digest
	assert_as_one_machine "$DATA"
	digest=$(field digest)
	# A shard that has to start again counts its own layers as reused, but reads nothing twice.
	assert_equal "$(<digest) $(field changed) $(field fetched_bytes)" "$digest true $(field bytes)"
	assert_equal "$(registry_tags tags | grep -v ^sha256- | xargs)" "stable stable-erofs v1 v1-erofs"
	assert_equal "$(registry_tags mirror | grep -v ^sha256- | xargs)" "v1 v1-erofs"
	skopeo copy -q --src-tls-verify=false --preserve-digests --all "docker://$REGISTRY/mirror:v1" oci:copy:latest
	untar_layout copy tree
	same_tree "$DATA" tree
	assert_equal "$(databake assemble -q "${names[@]}" --shards 3 --build-id job)" "$name:v1@$digest"

	put more/z
	ID=next shards 2 "$DATA" more -t "$name:v1" --push
	ID=next assemble 2 -t "$name:v1"
	assert_as_one_machine "$DATA" more
	assert_equal "$(field previous_digest) $(field reused_layers)" "$digest $(($(field layers) - 1))"
	assert test "$(field fetched_bytes)" -le 100000
	assemble 3 -t "$name:v1"
	assert_error 1 "shards 0-2 of build job have not finished"
}

@test "a registry that deletes nothing is left with shard tags that hold no layer" {
	need docker-registry
	start_registry keeping REGISTRY_STORAGE_DELETE_ENABLED=false
	ID="run 7/ü" shards 2 "$DATA" -t "$REGISTRY/kept" --push
	ID="run 7/ü" assemble 2 -t "$REGISTRY/kept"
	assert_as_one_machine "$DATA"
	assert_equal "$(registry_tags kept | grep -c ^checkpoint-)" 4
	for tag in $(registry_tags kept | grep ^checkpoint-); do
		curl -fsS -H 'Accept: application/vnd.oci.image.manifest.v1+json' "http://$REGISTRY/v2/kept/manifests/$tag" |
			assert jq -e '[.layers[].size] | add < 100'
	done
	refute_contains "$(databake list "$REGISTRY/kept")" shard
	ID="run 7/ü" assemble 2 -t "$REGISTRY/kept"
	assert_equal "$(field changed)" false
}

@test "a killed shard is named, then resumes; one that runs again reads nothing, even under a new id" {
	need docker-registry
	local name=killed:v1 build
	shard 0/2 "$DATA" -t "$REGISTRY/$name" --push
	start_proxy "$REGISTRY" --rule "method=PATCH from=6 do=hold"
	DATABAKE_CHECKPOINT_SECONDS=0.1 databake build -q "$DATA" -t "$PROXY/$name" --push --layer-size 100K -j1 \
		--shard 1/2 --build-id job 3>&- &
	build=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	wait_until 30 checkpoint_holds killed v1.1-of-2 3
	kill -KILL $build
	wait $build || true
	assemble 2 -t "$REGISTRY/$name"
	assert_error 1 "shard 1 of build job has not finished"
	refute grep -qx v1 <(registry_tags killed)
	shard 1/2 "$DATA" -t "$REGISTRY/$name" --push
	assert jq -e '.reused_layers >= 3 and .reused_layers < .layers and .fetched_bytes < .bytes' shard-1.json
	shard 1/2 "$DATA" -t "$REGISTRY/$name" --push
	ID=retry shards 2 "$DATA" -t "$REGISTRY/$name" --push
	assert jq -se 'all(.fetched_bytes == 0 and .uploaded_bytes == 0)' shard-?.json
	assemble 2 -t "$REGISTRY/$name"
	assert_as_one_machine "$DATA"
}

@test "assemble waits for late shards, of which some have nothing to do, and gives up in time" {
	local waiter
	put small/a
	databake assemble -o out --shards 5 --build-id job --wait 1m >result 2>messages 3>&- &
	waiter=$!
	wait_until 10 grep -q "waiting for shards 0-4" messages
	shards 5 small -o out
	wait $waiter
	assert_equal "$(jq -sc 'map(.layers)' shard-?.json)" "[1,0,0,0,0]"
	assert_equal "$(<result)" "oci:out:latest@$(digest_of small)"
	ID=late shard 1/4 small -o out
	ID=late assemble 4 -o out --wait 1s
	assert_error 1 "shards 0, 2-3 of build late have not finished" "longer --wait"
}

@test "a user who is not root shards and assembles" {
	cp -r "$DATA" data
	for number in 0 1; do as_nobody databake build -q data -o out --layer-size 100K --shard $number/2 --build-id job; done
	run --separate-stderr as_nobody databake assemble --json -o out --shards 2 --build-id job
	assert_as_one_machine data
}

@test "shards are found when a layout's index has lost them, as on storage without locks" {
	shard 0/2 "$DATA" -o out
	cp out/index.json earlier.json
	shard 1/2 "$DATA" -o out
	cp earlier.json out/index.json
	assemble 2 -o out
	assert_as_one_machine "$DATA"
}

@test "a link list is shared out by archive, and one that changed between shards is caught" {
	need nginx
	local number
	cp -r "$ARCHIVES" www
	start_nginx web "$PWD/www"
	for number in 0 1 2 3 4 5; do echo "$WEB/part$number.tgz"; done >links
	for number in 0 1 2; do
		: >"$WEB_LOG"
		shard "$number/3" urls:links --extract -o out
		awk '$2 > 100000 { print $3 }' "$WEB_LOG" >"downloads$number"
		assert_equal "$(wc -l <"downloads$number")" 2
		# Of the others it reads the first bytes, to learn that they are archives.
		assert test "$(grep -vFf "downloads$number" "$WEB_LOG" | awk '{ sum += $2 } END { print sum }')" -le $((4 * 1536 + 1024))
	done
	assert_equal "$(sort -u downloads? | wc -l)" 6
	assemble 3 -o out
	assert_success
	untar_layout out tree
	for number in 0 1 2 3 4 5; do same_tree "$BATS_FILE_TMPDIR"/*/"part$number" "tree/part$number"; done

	rm -r out
	shards 3 urls:links --extract -o out
	touch -d 2001-01-01 www/part4.tgz
	shard 2/3 urls:links --extract -o out
	assemble 3 -o out
	assert_unpublished "shard 2 saw other names, sizes or versions"
}

@test "archives in as many groups as shards give the digest of one machine, and are reused unread" {
	for format in erofs tar; do
		ID=$format shards 4 "$ARCHIVES" "$DATA" --extract -o out --format $format
		ID=$format assemble 4 -o out
		assert_as_one_machine "$ARCHIVES" "$DATA" --extract --format $format
	done
	shards 3 "$ARCHIVES" "$DATA" --extract -o out --format tar
	assemble 3 -o out
	assert_equal "$(field changed) $(field fetched_bytes) $(field uploaded_bytes)" "false 0 0"
}

@test "shards add to a base image and read only what is new" {
	databake build -q "$DATA" -o base --layer-size 100K
	make_files new 25 20000 other
	shards 3 image:oci:base new -o out --on-conflict last
	assemble 3 -o out
	assert_as_one_machine image:oci:base new --on-conflict last
	assert_equal "$(field files) $(field fetched_bytes)" "60 500000"
	shards 2 image:oci:base --into moved -o moved
	assemble 2 -o moved
	assert_as_one_machine image:oci:base --into moved
}

@test "with a recipe, assemble writes the lock file, and shards obey it" {
	cp -r "$DATA" data
	printf '%s\n' "output: out" "label: {team: vision}" "max-shrink: 10" "sources:" "  - from: data" >databake.yaml
	shards 2
	refute test -e databake.lock
	assemble 2
	assert_as_one_machine --locked
	put data/new
	run shard 0/2 --locked
	assert_error 1 "do not match"
	ID=unlocked shards 2
	ID=unlocked assemble 2 --locked
	assert_error 1 "do not match"
	rm -r data/class[12]
	run shard 0/2
	assert_error 1 "shrank from 60 to 49 files"
}

@test "the Slurm example bakes a dataset as an array, under a real Slurm" {
	need slurmctld slurmd sbatch
	local job
	start_slurm
	job=$("$REPO/examples/slurm/sharded-build.sh" 3 "oci:$PWD/shared disk:v1" "$DATA" --layer-size 100K --label "a=b c")
	wait_until 60 slurm_is_idle
	assert_equal "$(grep -l "shard ./3 baked" shard-*.out | wc -l)" 3
	assert_equal "$(tail -n 1 "assemble-$job.out")" \
		"oci:$PWD/shared disk:v1@$(digest_of "$DATA" --layer-size 100K --label "a=b c")"
}

@test "a dry run shows a shard's share" {
	for number in 0 1; do databake build "$DATA" --dry-run --json --layer-size 100K --shard $number/2; done >plans
	assert jq -se 'all(.files > 20) and (map(.paths) | add | unique | length) == 60 and (map(.files) | add) == 60' plans
}
