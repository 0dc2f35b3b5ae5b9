# Bakes Fashion-MNIST from its Git repository, and again each night if it has changed. Needs the Helm chart.
# A job names spec.image as an image volume, as pytorchjob.yaml does.
apiVersion: databake.io/v1alpha1
kind: Dataset
metadata:
  name: fashion
  labels:
    team: vision
spec:
  image: registry.example.com/data/fashion:v1
  sources:
    - from: https://github.com/zalandoresearch/fashion-mnist
      include: ["data/fashion/*"]
      stripComponents: 2
  schedule: "0 2 * * *"
  registrySecret: push
  preload:
    nodeSelector:
      pool: gpu
