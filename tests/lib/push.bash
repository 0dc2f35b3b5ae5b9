# One small dataset for the tests of the registry client, and the proof that it arrived. Load it after registry.

# For setup_file. Exports DATA, a directory that makes one layer of 3 MB, and DIGEST, that of its image in a layout.
make_dataset() {
	export DATA=$BATS_FILE_TMPDIR/data LAYOUT=$BATS_FILE_TMPDIR/layout DIGEST
	mkdir "$DATA"
	python3 -c 'import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes(3_000_000))' >"$DATA/shard.bin"
	echo labels >"$DATA/labels.txt"
	DIGEST=$(databake build "$DATA" -q -o "$LAYOUT" --json | jq -r .digest)
}

# push HOST [OPTION...]: builds DATA into a repository that only this test uses.
push() {
	run --separate-stderr databake build "$DATA" -t "$1/test$BATS_TEST_NUMBER:v1" --push "${@:2}"
}

# assert_arrived [SKOPEO_OPTION...]: the push succeeded, and skopeo, which checks every digest, gets it from REGISTRY.
assert_arrived() {
	assert_success
	assert_contains "${output-}" "@$DIGEST"
	rm -rf copy
	skopeo --insecure-policy copy -q --all --preserve-digests --src-tls-verify=false "$@" \
		"docker://$REGISTRY/test$BATS_TEST_NUMBER:v1" dir:copy
	assert_equal "sha256:$(sha256sum <copy/manifest.json | cut -d ' ' -f 1)" "$DIGEST"
}

# push_through [--OPTION=VALUE...] RULE...: pushes through a proxy with these rules.
push_through() {
	local word rules=() options=()
	for word; do
		if [[ $word == --* ]]; then options+=("$word"); else rules+=(--rule "$word"); fi
	done
	start_proxy "$REGISTRY" "${rules[@]}"
	push "$PROXY" "${options[@]}"
}

# registry_error CODE MESSAGE: the word of a proxy rule that gives a refusal this body.
registry_error() {
	echo "body='{\"errors\":[{\"code\":\"$1\",\"message\":\"$2\"}]}'"
}

# make_certificate NAME [AUTHORITY]: writes NAME.pem and NAME.key, good for 127.0.0.1, into CERTS.
make_certificate() {
	local signing=()
	[[ -z ${2:-} ]] || signing=(-CA "$CERTS/$2.pem" -CAkey "$CERTS/$2.key" -addext basicConstraints=CA:FALSE)
	openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$1" -addext subjectAltName=IP:127.0.0.1 \
		-keyout "$CERTS/$1.key" -out "$CERTS/$1.pem" "${signing[@]}" 2>/dev/null
}
