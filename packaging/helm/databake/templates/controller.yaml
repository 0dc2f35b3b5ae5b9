{{- if .Values.controller.enabled }}
{{- $command := list "databake" "k8s" "controller" (print "--databake-image=" .Values.image) }}
{{- range .Values.plainHTTP }}
{{- $command = append $command (print "--plain-http-host=" .) }}
{{- end }}
{{- if .Values.ca }}
{{- $command = append $command "--registry-ca=/etc/databake/ca.pem" }}
{{- end }}
{{- .Files.Get "dataset-crd.yaml" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: databake-controller
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "databake.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: databake-controller
  labels:
    {{- include "databake.labels" . | nindent 4 }}
rules:
  - {apiGroups: [databake.io], resources: [datasets], verbs: [list, watch]}
  - {apiGroups: [databake.io], resources: [datasets/status], verbs: [update]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch, create, patch, delete]}
  # A pod's status holds the result of its build, or the error.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: databake-controller
  labels:
    {{- include "databake.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: databake-controller}
subjects:
  - {kind: ServiceAccount, name: databake-controller, namespace: {{ toJson .Release.Namespace }}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
# Those who may {{ $role }} Jobs in a namespace may do so with its Datasets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: databake-dataset-{{ $role }}
  labels:
    {{- include "databake.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [databake.io], resources: [datasets], verbs: {{ toJson $verbs }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: databake-controller
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "databake.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: databake, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels:
        {{- include "databake.labels" . | nindent 8 }}
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: databake-controller
      enableServiceLinks: false
      imagePullSecrets: {{ toJson (default list .Values.imagePullSecrets) }}
      nodeSelector: {{ toJson (default dict .Values.controller.nodeSelector) }}
      tolerations: {{ toJson (default list .Values.controller.tolerations) }}
      containers:
        - name: controller
          image: {{ toJson .Values.image }}
          command: {{ include "databake.command" $command }}
          resources: {{ toJson (default dict .Values.controller.resources) }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          {{- if .Values.ca }}
          volumeMounts:
            - {name: files, mountPath: /etc/databake, readOnly: true}
      volumes:
        - {name: files, configMap: {name: databake-mounter}}
          {{- end }}
{{- end }}
