apiVersion: v2
name: databake
description: A node driver that lets a pod read a dataset's image without pulling it first, and the Dataset kind
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [csi, dataset, oci, kubeflow]
annotations:
  licenses: Apache-2.0
