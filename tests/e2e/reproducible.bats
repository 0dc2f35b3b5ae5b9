# The digest depends on names, contents and options, and on nothing else.

load ../lib/common
load ../lib/registry

# digest_of DIR [OPTION...]
digest_of() {
	local reference
	reference=$(databake build -q "$@" --layer-size 1MiB -o "$(mktemp -d -p "$(scope_dir)")/layout") || return
	[[ $reference == *@sha256:* ]] && echo "${reference##*@}"
}

setup_file() {
	export TREE=$BATS_FILE_TMPDIR/tree
	common_setup
	python3 "$REPO/tests/tools/random_tree.py" 7 "$TREE"
	DIGEST=$(digest_of "$TREE")
	export DIGEST
}

assert_same_digest() {
	assert_equal "$(digest_of "$@")" "$DIGEST"
}

@test "touching every file keeps the digest" {
	cp -a "$TREE" copy
	find copy -exec touch -h -d '2001-02-03 04:05:06' {} +
	assert_same_digest copy
}

@test "another owner keeps the digest" {
	need_root
	cp -a "$TREE" copy
	chown -hR 1234:5678 copy
	assert_same_digest copy
}

@test "a copy made in another order, without hard links and under another umask, keeps the digest" {
	mkdir copy
	(cd "$TREE" && find . -print0 | sort -rz | tar --null --no-recursion --hard-dereference -T - -c) |
		(umask 077 && tar -C copy --no-same-permissions -x)
	assert_equal "$(find copy -type f \( -links +1 -o -perm /077 \))" ""
	assert_same_digest copy
}

@test "another spelling of the directory keeps the digest" {
	ln -s "$TREE" link
	assert_same_digest "$TREE/"
	assert_same_digest "$TREE/empty/.."
	assert_same_digest link
	cd "$TREE"
	assert_same_digest .
}

@test "reading ahead, from a cold cache or a share, keeps the digest" {
	need_root
	need squashfuse
	sync -f "$TREE"
	find "$TREE" -type f -exec dd iflag=nocache count=0 status=none if={} \;
	assert_same_digest "$TREE"
	databake build -q "$TREE" --file tree.sqfs
	mkdir share
	reference=$(unshare --mount --pid --fork sh -c \
		'squashfuse tree.sqfs share && databake build -q share --layer-size 1MiB -o layout')
	assert_equal "${reference##*@}" "$DIGEST"
}

@test "any --jobs keeps the digest" {
	for jobs in 1 2 3 16; do
		assert_same_digest "$TREE" --jobs "$jobs"
	done
}

@test "the build's umask and time zone keep the digest" {
	umask 077
	TZ=UTC-14 assert_same_digest "$TREE"
}

@test "the locale keeps the digest" {
	need localedef /usr/share/i18n/locales/tr_TR
	mkdir locales
	localedef -i tr_TR -f ISO-8859-9 locales/tr_TR
	export LOCPATH=$PWD/locales
	assert_equal "$(printf 'B\na\n' | env LC_ALL=tr_TR sort | head -n 1)" a
	# glibc leaks its copy of LOCPATH.
	for locale in C tr_TR; do
		reference=$(env LC_ALL="$locale" LSAN_OPTIONS=detect_leaks=0 databake build -q "$TREE" --layer-size 1MiB -o "$locale")
		assert_equal "${reference##*@}" "$DIGEST"
	done
}

@test "a registry gets the same digest as a layout" {
	need docker-registry
	start_registry
	reference=$(databake build -q "$TREE" --layer-size 1MiB -t "$REGISTRY/any/name:other" --push)
	assert_equal "${reference##*@}" "$DIGEST"
}

@test "one changed byte, name, mode, link or directory changes the digest" {
	for change in 'printf xy >|sizes/1' 'mv sizes/0 sizes/00' 'chmod u+x new' 'ln -sfn elsewhere links/dangling' \
		'rmdir empty' 'printf b >|new'; do
		rm -rf copy
		cp -a "$TREE" copy
		chmod u+w copy/sizes/1
		printf a >copy/new
		before=$(digest_of copy)
		(cd copy && eval "$change")
		after=$(digest_of copy)
		assert_not_equal "$after" "$before"
	done
}
