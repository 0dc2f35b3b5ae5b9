# Bakes Fashion-MNIST from its Git repository, and again each night if it has changed. Needs the Helm chart.
# It pushes with the Secret that `kubectl create secret docker-registry push ...` makes.
apiVersion: databake.io/v1alpha1
kind: Dataset
metadata:
  name: fashion
  labels:
    team: vision
spec:
  image: registry.example.com/data/fashion:v1 # a job names this as an image volume
  sources:
    - from: https://github.com/zalandoresearch/fashion-mnist
      include: ["data/fashion/*"]
      stripComponents: 2
  schedule: "0 2 * * *"
  registrySecret: push
  preload:
    nodeSelector:
      pool: gpu
