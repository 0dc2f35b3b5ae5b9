#!/bin/bash
cat >"$1/config.yaml" <<'END'
kind: CredentialProviderConfig
providers:
  - {name: a, apiVersion: credentialprovider.kubelet.k8s.io/v1, defaultCacheDuration: 1h2.5s, matchImages: ["*.test:1/b"],
     args: [x], env: [{name: A, value: b}], tokenAttributes: {}}
END
echo '{"auths": {"https://*.test:1/v2/b": {"auth": "bWU6cHcK"}, "a.test:1": {"password": "p"}}}' >"$1/secret.json"
printf 1h2m3.5s >"$1/duration"
