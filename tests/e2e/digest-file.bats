#!/usr/bin/env bats
# --digest-file, as CI systems read it.

load ../lib/common
load ../lib/build

@test "build and push write the digest that the layout lists, with no newline" {
	put data/a
	printf 'sha256:%064d\n' 0 >data/digest
	echo "an older and longer text than any digest could be, left here by the run of the night before" >pushed
	databake build data -o layout --digest-file data/digest
	assert cmp data/digest <(jq -j '.manifests[-1].digest' layout/index.json)
	untar_layout layout tree
	assert_equal "$(ls tree)" a
	databake push oci:layout oci:copy --digest-file pushed
	assert cmp pushed data/digest
}

@test "a digest file that cannot be written is found out first, and a failure or a dry run leaves it alone" {
	put data/a
	for path in missing/digest data new/; do
		run databake build data -o layout --digest-file "$path"
		assert_error 1 "--digest-file $path"
	done
	refute test -e layout
	run databake build data --file data.sqfs --digest-file digest
	assert_error 2 "needs an image"
	put digest old
	refute databake build missing -o layout --digest-file digest
	databake build data -o layout --dry-run --digest-file digest
	assert_equal "$(<digest)" old
}
