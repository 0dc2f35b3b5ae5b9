{{- /* The checks that values.schema.json cannot express. This file makes no object. */}}
{{- $dir := clean .Values.cache.dir }}
{{- $kubelet := clean .Values.kubeletDir }}
{{- if or (hasPrefix (print $kubelet "/") (print $dir "/")) (hasPrefix (print $dir "/") $kubelet) }}
{{- fail "cache.dir and kubeletDir overlap, which would multiply the node's mounts: give cache.dir a directory of its own" }}
{{- end }}

{{- if ne (empty .Values.credentialProviders.config) (empty .Values.credentialProviders.binDir) }}
{{- fail "credentialProviders needs both config and binDir: copy them from the kubelet's --image-credential-provider flags" }}
{{- end }}

{{- $installed := lookup "apps/v1" "DaemonSet" .Release.Namespace "databake-driver" }}
{{- range dig "spec" "template" "spec" "volumes" list $installed }}
{{- if and (eq .name "state") (ne .hostPath.path $dir) }}
{{- fail (printf "cache.dir is %s, and running pods would lose their mounts if it changed: keep it, or end those pods and uninstall first" .hostPath.path) }}
{{- end }}
{{- end }}
