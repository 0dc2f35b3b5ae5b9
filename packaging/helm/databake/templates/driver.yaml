{{- $dir := clean .Values.cache.dir }}
{{- $kubelet := clean .Values.kubeletDir }}
{{- $providers := .Values.credentialProviders }}
{{- $command := list "databake" "node" "driver" (print "--dir=" $dir) (print "--kubelet-dir=" $kubelet) "--mounter-uid=65532" }}
{{- $command = append $command (print "--successor-timeout=" (int64 .Values.successorTimeout)) }}
{{- if .Values.allowWritable }}
{{- $command = append $command "--allow-writable" }}
{{- end }}
{{- if $providers.config }}
{{- $command = concat $command (list "--host-root=/host" (print "--provider-config=" $providers.config) (print "--provider-dir=" $providers.binDir)) }}
{{- end }}
{{- include "databake.daemonSet" (list . "driver") }}
    spec:
      {{- include "databake.pod" . | nindent 6 }}
      containers:
        - {{ include "databake.container" (list . "driver") | indent 10 | trim }}
          command: {{ include "databake.command" $command }}
          args: ["--node-name=$(NODE_NAME)"]
          # Kubernetes lets only a privileged container pass a mount on to the node. That also gives it /dev/fuse.
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: state, mountPath: {{ toJson $dir }}, mountPropagation: Bidirectional}
            - {name: kubelet, mountPath: {{ toJson $kubelet }}, mountPropagation: Bidirectional}
            - {name: tmp, mountPath: /tmp}
            {{- if $providers.config }}
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        - {name: state, hostPath: {path: {{ toJson $dir }}, type: DirectoryOrCreate}}
        - {name: kubelet, hostPath: {path: {{ toJson $kubelet }}, type: Directory}}
        - {name: tmp, emptyDir: {}}
        {{- if $providers.config }}
        - {name: host, hostPath: {path: /, type: Directory}}
        {{- end }}
