#!/usr/bin/env bats
# push, pull -o, list and provenance, against a real registry.

load ../lib/common
load ../lib/forge
load ../lib/registry
load ../lib/proxy

setup_file() {
	common_setup
	if have docker-registry; then start_registry; fi
}

setup() {
	common_setup
	need docker-registry crane
	mkdir data
	head -c 5000000 /dev/urandom | split -d -b 100000 - data/
	pinned=$(databake build -q data -o img -t v1 --layer-size 1MiB --label team=vision)
	digest=${pinned#*@}
	repo=set$BATS_TEST_NUMBER
}

@test "push and pull -o keep the digest and the sibling, and move the tag last" {
	start_proxy "$REGISTRY"
	assert_equal "$(databake push -q oci:img "$PROXY/$repo:new")" "$PROXY/$repo:new@$digest"
	assert_contains "$(grep '^PUT' "$PROXY_LOG" | tail -1)" "/manifests/new 201"
	assert_equal "$(crane digest "$REGISTRY/$repo:new")" "$digest"
	assert_equal "$(crane digest "$REGISTRY/$repo:new-erofs")" "$(databake inspect --json oci:img | jq -r .native_digest)"
	assert_equal "$(databake pull -q "$REGISTRY/$repo:new" -o back)" "oci:back:new@$digest"
	diff -r img/blobs back/blobs
	databake verify -q oci:back:new-erofs
	assert_equal "$(databake pull -q "$REGISTRY/$repo@$digest" -o oci:back:renamed)" "oci:back:renamed@$digest"
	assert_equal "$(databake push -q oci:img "$REGISTRY/$repo")" "$REGISTRY/$repo:v1@$digest"
}

@test "an image pulled by digest alone can be read by that digest" {
	databake push -q oci:img "$REGISTRY/$repo"
	pinned=$(databake pull -q "$REGISTRY/$repo@$digest" -o back)
	databake verify -q "$pinned"
	databake verify -q oci:back
}

@test "a failed push moves no tag, and the next sends only what is missing" {
	start_proxy "$REGISTRY" --rule 'method=PUT path=/blobs/uploads/ from=4 do=status:403'
	run databake push oci:img "$PROXY/$repo"
	assert_error 1 403
	assert_equal "$(registry_tags "$repo")" ""
	assert_equal "$(databake push -q --json oci:img "$REGISTRY/$repo" | jq .reused_blobs)" "$(proxy_count '^PUT .* 201')"
	assert_equal "$(databake push -q --json oci:img "$REGISTRY/$repo" | jq .copied_bytes)" 0
	databake verify -q "$REGISTRY/$repo:v1"
}

@test "a killed pull -o resumes with the blobs that had finished" {
	databake push -q oci:img "$REGISTRY/$repo"
	start_proxy "$REGISTRY" --rule "method=GET path=$(basename "$(layer_file v1)") nth=1 do=hold"
	databake pull -q "$PROXY/$repo:v1" -o back 3>&- &
	pid=$!
	wait_until 30 test -e "$(layer_file v1 1 | sed s/img/back/)" -a -e "$PROXY_LOG.held"
	kill -KILL "$pid"
	refute wait "$pid"
	refute databake inspect oci:back:v1
	databake pull -q "$PROXY/$repo:v1" -o back
	assert_equal "$(proxy_count "^GET .*$(basename "$(layer_file v1 1)")")" 1
	diff -r img/blobs back/blobs
}

@test "a damaged blob is neither pushed nor pulled" {
	databake push -q oci:img "$REGISTRY/$repo"
	blob=$(layer_file v1)
	flip_bit "$blob" 5000
	run databake push oci:img "$REGISTRY/$repo-damaged"
	assert_error 1 damaged
	assert_equal "$(registry_tags "$repo-damaged")" ""
	start_proxy "$REGISTRY" --rule "method=GET path=${blob##*/} do=corrupt"
	run databake pull "$PROXY/$repo:v1" -o back
	assert_error 1 damaged
	refute test -e "back/${blob#img/}"
}

@test "a registry that refuses the EROFS tag still gets TAG, and a stale sibling is named" {
	databake push -q oci:img "$REGISTRY/$repo"
	echo more >data/more
	pinned=$(databake build -q data -o img -t v1 --layer-size 1MiB)
	start_proxy "$REGISTRY" --rule 'method=PUT path=/manifests/v1-erofs do=status:400'
	run databake push oci:img "$PROXY/$repo"
	assert_error 0 "sibling was not stored" "v1-erofs is stale"
	assert_equal "$(crane digest "$REGISTRY/$repo:v1")" "${pinned#*@}"
}

@test "push says what it takes" {
	run databake push ./data "$REGISTRY/$repo"
	assert_error 2 oci:DIR "databake build"
	run databake push oci:img:v9 "$REGISTRY/$repo"
	assert_error 1 v9
}

@test "list shows datasets, and no tag that only serves one" {
	start_registry own
	databake push -q oci:img "$REGISTRY/a/pets"
	databake push -q oci:img "$REGISTRY/birds:v2"
	databake build -q data -t "$REGISTRY/birds:v3" --push --shard 0/2 --build-id job
	forge tar layer.tar file:a=1
	image_of plain layer.tar
	databake push -q oci:img:plain "$REGISTRY/birds"
	run --separate-stderr databake list --json "$REGISTRY"
	assert_error 0 "left out 1 image"
	assert_equal "$(jq -c 'map([.reference, .files, .bytes, .labels.team])' <<<"$output")" \
		"[[\"$REGISTRY/a/pets:v1\",50,5000000,\"vision\"],[\"$REGISTRY/birds:v2\",50,5000000,\"vision\"]]"
	assert_matches "$(databake list -q "$REGISTRY/birds" | tail -n +2)" "^$REGISTRY/birds:v2 +5.0 MB +50 +20[0-9-]{8} +${digest:7:12} +team=vision +[^ ]*data$"
	assert_contains "$(databake list -q oci:img)" oci:img:v1
	run databake list "$REGISTRY/absent"
	assert_error 1 absent
}

@test "the provenance travels with the image, and oras finds it" {
	need oras
	databake push -q oci:img "$REGISTRY/$repo"
	run oras discover --plain-http --format json "$REGISTRY/$repo:v1"
	assert_equal "$(jq -r '(.referrers // .manifests)[].artifactType' <<<"$output")" application/vnd.in-toto+json
	databake pull -q "$REGISTRY/$repo:v1" -o back
	assert_equal "sha256:$(databake inspect --json oci:back | jq -r '.provenance.subject[0].digest.sha256')" "$digest"
	assert_matches "$(databake inspect oci:back | grep ^Source)" 'data$'
	assert_matches "$(databake inspect oci:back:v1-erofs | grep ^Source)" 'data$'
}

@test "a signature by cosign verifies, also after the image has been copied" {
	need cosign ip
	need_root
	start_registry signing
	stop_server signing
	# With only loopback, cosign cannot reach the public services that it would use by default.
	COSIGN_PASSWORD='' DIGEST=$digest unshare --net --pid --fork --mount-proc bash -eu <<-'SCRIPT'
		ip link set lo up
		env -i "$(command -v docker-registry)" serve ../signing/config.yml >/dev/null 2>&1 &
		curl -sf --retry 20 --retry-delay 1 --retry-connrefused "http://$REGISTRY/v2/"
		check() { cosign verify --key "$1.pub" --insecure-ignore-tlog "$REGISTRY/$2:v1"; }
		cosign generate-key-pair --output-key-prefix ours
		cosign generate-key-pair --output-key-prefix other
		databake push oci:img "$REGISTRY/signed"
		cosign sign --key ours.key --use-signing-config=false --tlog-upload=false "$REGISTRY/signed@$DIGEST"
		check ours signed
		if check other signed; then exit 1; fi
		databake pull "$REGISTRY/signed:v1" -o back
		databake push oci:back "$REGISTRY/copied"
		check ours copied
		databake inspect --json "$REGISTRY/copied:v1" | jq -e .provenance.predicate
	SCRIPT
}
