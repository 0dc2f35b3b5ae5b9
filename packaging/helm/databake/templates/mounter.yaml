{{- $dir := clean .Values.cache.dir }}
{{- $command := list "databake" "node" "mounter" (print "--dir=" $dir) (print "--prefetch=" .Values.cache.prefetch) }}
{{- with .Values.cache.size }}
{{- $command = append $command (print "--cache-size=" (kindIs "string" . | ternary . (int64 .))) }}
{{- end }}
{{- with .Values.hostsDir }}
{{- $command = append $command (print "--hosts-dir=" .) }}
{{- end }}
{{- with .Values.metrics.address }}
{{- $command = append $command (print "--metrics-address=" .) }}
{{- end }}
{{- range .Values.plainHTTP }}
{{- $command = append $command (print "--plain-http-host=" .) }}
{{- end }}
{{- range .Values.trustDomains }}
{{- $command = append $command (print "--trust-domain=" (join "," .)) }}
{{- end }}
{{- $files := dict }}
{{- with .Values.ca }}
{{- $_ := set $files "ca.pem" . }}
{{- $command = append $command "--ca-file=/etc/databake/ca.pem" }}
{{- end }}
{{- range $number, $key := .Values.cosignKeys }}
{{- $_ := set $files (printf "cosign-%d.pub" $number) $key }}
{{- $command = append $command (printf "--key=/etc/databake/cosign-%d.pub" $number) }}
{{- end }}
{{- include "databake.daemonSet" (list . "mounter") }}
      annotations:
        # The mounter reads these files as it starts, so a change to them must replace its pod.
        checksum/files: {{ toJson $files | sha256sum | toJson }}
        {{- if hasPrefix "0.0.0.0:" (default "" .Values.metrics.address) }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ splitList ":" .Values.metrics.address | last | toJson }}
        {{- end }}
    spec:
      {{- include "databake.pod" . | nindent 6 }}
      # It declares no port: on the node's network that would be a hostPort, which keeps a new pod from starting.
      containers:
        - {{ include "databake.container" (list . "mounter") | indent 10 | trim }}
          command: {{ include "databake.command" $command }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: {{ toJson $dir }}}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.hostsDir }}
            - {name: hosts, mountPath: {{ toJson . }}, readOnly: true}
            {{- end }}
            {{- if $files }}
            - {name: files, mountPath: /etc/databake, readOnly: true}
            {{- end }}
      volumes:
        - {name: state, hostPath: {path: {{ toJson $dir }}, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.hostsDir }}
        - {name: hosts, hostPath: {path: {{ toJson . }}, type: DirectoryOrCreate}}
        {{- end }}
{{- if $files }}
        - {name: files, configMap: {name: databake-mounter}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: databake-mounter
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "databake.labels" . | nindent 4 }}
data: {{ toJson $files }}
{{- end }}
