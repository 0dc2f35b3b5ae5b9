apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: databake.io
  labels:
    {{- include "databake.labels" . | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: true
  # The kubelet then delivers a volume's pull secret again about once a minute.
  requiresRepublish: true
  fsGroupPolicy: None
  volumeLifecycleModes: [Ephemeral]
