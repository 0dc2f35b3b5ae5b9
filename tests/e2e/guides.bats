#!/usr/bin/env bats
# The commands of the README and the guides, as they stand. cosign has public services as its defaults, so this file
# has a network of its own. dataset-cluster.bats runs the guide to Kubernetes.

load ../lib/common
load ../lib/own_network
load ../lib/registry
load ../lib/mount
load ../lib/guides

setup() {
	common_setup
	need_own_network
	need docker-registry jq
	need_fuse
	start_registry
}

follow() {
	guide_script "$1" >"$BATS_TEST_TMPDIR/guide.sh"
	run --separate-stderr bash "$BATS_TEST_TMPDIR/guide.sh"
	assert_success
}

@test "the README's first commands need no registry" {
	cp -r "$REPO/examples" .
	run bash -e < <(sed -n '/^Try it/,/^## /p' "$REPO/README.md" | grep '^databake ')
	assert_success
	assert_matches "$output" 'Files +[0-9]+.*kubernetes'
}

@test "first steps" {
	follow first-steps
	assert_matches "$output" $'meow\n.*added +train/cats/2.txt\nthey differ\n.*purr\n.*1.txt:woof\n.*\nwoof$'
}

@test "nightly builds" {
	need cosign
	COSIGN_PASSWORD='' follow nightly
	assert_equal "$(jq .changed result.json)" true
	assert_equal "$(databake list --json "$REGISTRY/reviews" | jq -r '.[].reference | split(":")[-1]' | sort | xargs)" "2027-01-06 prod"
	assert_equal "$(databake ls "$REGISTRY/reviews:prod")" monday.csv
}

@test "HPC" {
	follow hpc
	assert_equal "$(grep -c '^pixels$' <<<"$output")" 2
	databake diff images.sqfs pulled.sqfs
}

@test "every link in the manual leads to a file, and to a heading in it" {
	run python3 - "$REPO" <<-'PYTHON'
		import pathlib, re, sys
		root, count = pathlib.Path(sys.argv[1]), 0
		for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
		    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
		        target, count = page.parent / name if name else page, count + 1
		        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
		        if not target.exists() or anchor and anchor not in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]:
		            print(page.name, name, anchor)
		sys.exit(count < 100)
	PYTHON
	assert_success
	assert_output ""
}
