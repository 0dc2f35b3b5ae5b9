# An image's digest covers every name, mode and byte, so a source is right when it gives the digest of a directory that
# another program has made from it.

# digest_of SOURCE [OPTION...]
digest_of() {
	local reference
	reference=$(databake build -q -o "$(mktemp -u "$(scope_dir)/image.XXXXXX")" "$@") || return
	[[ $reference == *@sha256:* ]] && echo "${reference##*@}"
}

# assert_same_image DIR SOURCE [OPTION...]: the options apply to both.
assert_same_image() {
	local expected actual
	expected=$(digest_of "$1" "${@:3}") || return
	actual=$(digest_of "${@:2}") || return
	assert_equal "$actual" "$expected"
}

# refuse_source SOURCE [OPTION...]: runs a build that must fail and publish nothing. Follow it with assert_error.
refuse_source() {
	run databake build -o "$(scope_dir)/refused" "$@"
	# shellcheck disable=SC2154 # set by run
	((status != 0)) || fail_with_run "the build succeeded" || return
	refute grep -qs sha256 "$(scope_dir)/refused/index.json"
}
