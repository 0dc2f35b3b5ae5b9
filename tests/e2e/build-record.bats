# A build record is outside the image's digest, so a build must not take other data on its word.

load ../lib/common
load ../lib/build
load ../lib/formats
load ../lib/registry

setup() {
	common_setup
	need docker-registry oras
	start_registry
}

# record_of TAG
record_of() {
	local record
	record=$(oras discover --plain-http --format json "$REGISTRY/data:$1" | jq -r '(.referrers // .manifests)[0].digest')
	record=$(oras manifest fetch --plain-http "$REGISTRY/data@$record" | jq -r '.layers[0].digest')
	cat "$(registry_blob "$record")"
}

# lend_fingerprints MINE THEIRS OPTION...: the record of :latest gets the fingerprints of :v1, whose layer it then
# claims to be. A build of MINE under a new tag looks there.
lend_fingerprints() {
	local at='.predicate.buildDefinition.internalParameters.layers[0].annotations'
	let_files_age
	bake "$1" -t "$REGISTRY/data:v1" --push "${@:3}"
	bake "$2" -t "$REGISTRY/data:latest" --push "${@:3}"
	record_of latest | jq -c --argjson mine "$(record_of v1 | jq "$at")" \
		"$at += (\$mine | with_entries(select(.key | test(\"inputs|group|files|bytes|first|last\"))))" >record.json
	oras attach --plain-http --artifact-type application/vnd.in-toto+json -a io.databake.record=1 \
		-a org.opencontainers.image.created=2099-01-01T00:00:00Z "$REGISTRY/data:latest" \
		record.json:application/vnd.in-toto+json >/dev/null
	bake "$1" -t "$REGISTRY/data:v2" --push "${@:3}"
}

@test "a record's layer with other files is not reused" {
	make_files mine 3 1000 && make_files theirs 5 2000
	lend_fingerprints mine theirs --compress zstd
	extracts_to "$REGISTRY/data:v2" mine
}

@test "a record's layer with the same names and sizes, but other content, is not reused" {
	make_files mine 3 1000 one && make_files theirs 3 1000 two
	lend_fingerprints mine theirs
	extracts_to "$REGISTRY/data:v2" mine
}

@test "a record's layer is not reused for another archive" {
	make_files mine 3 1000 one && make_files theirs 3 1000 two
	tar -C mine -czf mine.tgz . && tar -C theirs -czf theirs.tgz .
	lend_fingerprints mine.tgz theirs.tgz
	extracts_to "$REGISTRY/data:v2" mine
}
