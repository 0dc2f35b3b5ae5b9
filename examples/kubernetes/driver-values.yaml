# Values for the node driver's chart. With these, pytorchjob.yaml starts without waiting for its dataset to be pulled.
#   helm install databake packaging/helm/databake -n kube-system -f examples/kubernetes/driver-values.yaml
# docs/node.md describes every value.
image: registry.example.com/tools/databake:0.2.0
policy:
  prefixes: [registry.example.com/fashion, registry.example.com/data/]
cache:
  size: 200G
