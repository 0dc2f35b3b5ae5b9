# databake's own image, as one reference: the line that `databake push oci:build/image ...` printed. Required.
image: ""
# Secrets for that image, as [{name: SECRET}].
imagePullSecrets: []

# The admission policy, which turns a new pod's `image:` volumes into the driver's.
policy:
  enabled: true
  # References that start with one of these are rewritten, such as registry.example.com/datasets/. So are all those of a
  # pod with the label databake.io/lazy: "true".
  prefixes: []

cache:
  # On the node. It holds the cache, the sockets and the mounts, and cannot change in an upgrade.
  dir: /var/lib/databake
  # Such as 500G. The default is half of what is free beyond a fifth of the disk, so that the kubelet evicts nothing.
  size: ""
  # auto, all or none, for volumes that do not say.
  prefetch: auto

# The directory of containerd's hosts.toml files on the node, for mirrors and CAs. Empty: none are read.
hostsDir: /etc/containerd/certs.d
# Registries without TLS, as HOST or HOST:PORT. Loopback needs no entry.
plainHTTP: []
# More certificate authorities, as PEM.
ca: ""
# Each entry is a list of repository prefixes that may share cached data.
trustDomains: []
# cosign public keys, as PEM. With any, only an image that one of them has signed is mounted.
cosignKeys: []

# The kubelet's --image-credential-provider-config and --image-credential-provider-bin-dir, as paths on the node.
credentialProviders:
  config: ""
  binDir: ""

metrics:
  # On the node's network. The metrics name images and need no login, so by default only the node can read them.
  # Empty: none are served.
  address: 127.0.0.1:9753

# Whether a volume may ask for a throwaway writable layer. What pods write there takes the node's disk, with no quota.
allowWritable: false

# How many seconds reads wait for a new mounter before they fail.
successorTimeout: 300

kubeletDir: /var/lib/kubelet
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
# For each of the two containers. An upgrade runs the new pod beside the old one, and on a full node the scheduler
# would preempt a job to make room for its requests. So there are none by default.
resources: {}
# More environment variables for both containers, such as HTTPS_PROXY, as [{name: NAME, value: VALUE}].
env: []

# The Dataset kind and its controller.
controller:
  enabled: true
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
