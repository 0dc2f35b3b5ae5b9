{{- define "databake.labels" -}}
app.kubernetes.io/name: databake
app.kubernetes.io/instance: {{ toJson .Release.Name }}
app.kubernetes.io/version: {{ toJson .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ toJson .Release.Service }}
{{- end }}

{{/* The API version of MutatingAdmissionPolicy, or nothing where the cluster lacks the kind. */}}
{{- define "databake.policyVersion" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end }}
{{- end }}

{{/* A list of words as a container's command. The kubelet would expand $(NAME) in them, and turns $$ into $. */}}
{{- define "databake.command" -}}
{{ toJson . | replace "$" "$$" }}
{{- end }}

{{/* What the two DaemonSets share, up to their pods' metadata. It takes (list ROOT ROLE). */}}
{{- define "databake.daemonSet" -}}
{{- $root := first . }}
{{- $role := last . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: databake-{{ $role }}
  namespace: {{ toJson $root.Release.Namespace }}
  labels:
    {{- include "databake.labels" $root | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: databake, app.kubernetes.io/component: {{ $role }}}
  # A new pod is ready once it holds every mount's descriptor, and only then does the old one go.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "databake.labels" $root | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
        databake.io/lazy: "false"
{{- end }}

{{- define "databake.pod" -}}
# Registries are reached as the node's own pulls reach them.
hostNetwork: true
dnsPolicy: Default
automountServiceAccountToken: false
enableServiceLinks: false
# A pod that has no successor, as after an uninstall, goes on serving until its last volume is gone: for 30 days at most.
terminationGracePeriodSeconds: 2592000
priorityClassName: {{ toJson (default "" .Values.priorityClassName) }}
imagePullSecrets: {{ toJson (default list .Values.imagePullSecrets) }}
tolerations: {{ toJson (default list .Values.tolerations) }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- range $label, $value := . }}
  {{ toJson $label }}: {{ toJson (toString $value) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What the two containers share. It takes (list ROOT ROLE). */}}
{{- define "databake.container" -}}
{{- $values := (first .).Values }}
{{- $role := last . -}}
name: {{ $role }}
image: {{ toJson (required "the value `image` is missing: push databake's own image (`make image`), and give --set image=REFERENCE" $values.image) }}
resources: {{ toJson (default dict $values.resources) }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  {{- range $values.env }}
  - {{ toJson . }}
  {{- end }}
startupProbe:
  exec: {command: [databake, node, check, {{ $role }}, --live]}
  periodSeconds: 1
  timeoutSeconds: 10
  failureThreshold: 120
  terminationGracePeriodSeconds: 10
readinessProbe:
  exec: {command: [databake, node, check, {{ $role }}]}
  periodSeconds: 5
  timeoutSeconds: 10
# The thresholds differ, so that a stalled node does not restart both holders of the descriptors together.
livenessProbe:
  exec: {command: [databake, node, check, {{ $role }}, --live]}
  periodSeconds: 20
  timeoutSeconds: 15
  failureThreshold: {{ eq $role "driver" | ternary 15 3 }}
  terminationGracePeriodSeconds: 10
{{- end }}
