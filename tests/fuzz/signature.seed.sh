#!/bin/bash
zeros=$(printf '0%.0s' {1..64})
echo '{"critical": {"type": "cosign container image signature", "image": {"docker-manifest-digest": "sha256:'"$zeros"'"}}}' >"$1/payload"
statement='{"predicateType": "https://sigstore.dev/cosign/sign/v1", "subject": [{"digest": {"sha256": "'$zeros'"}}]}'
echo '{"dsseEnvelope": {"payloadType": "application/vnd.in-toto+json", "payload": "'"$(base64 -w0 <<<"$statement")"'",
	"signatures": [{"sig": "AAAA"}]}}' >"$1/bundle"
openssl ecparam -name prime256v1 -genkey | openssl pkey -pubout >"$1/key.pub"
