apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datasets.databake.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: databake.io
  scope: Namespaced
  names:
    kind: Dataset
    plural: datasets
    singular: dataset
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: ".status.phase"
        - name: Files
          type: integer
          jsonPath: ".status.files"
        - name: Size
          type: string
          jsonPath: ".status.size"
        - name: Digest
          type: string
          jsonPath: ".status.digest"
        - name: Age
          type: date
          jsonPath: ".metadata.creationTimestamp"
      schema:
        openAPIV3Schema:
          type: object
          description: "A dataset that databake bakes into an image, and keeps up to date"
          required:
            - spec
          properties:
            spec:
              type: object
              required:
                - image
                - sources
              properties:
                image:
                  type: string
                  minLength: 1
                  description: "Where to push it, as HOST/REPO:TAG"
                sources:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required:
                      - from
                    properties:
                      from:
                        type: string
                        minLength: 1
                        description: "A remote source, or pvc://CLAIM/PATH"
                      into:
                        type: string
                        description: "Put the files under this directory; or one for each source"
                      include:
                        type: array
                        items:
                          type: string
                        description: "Take only what matches; may be repeated"
                      exclude:
                        type: array
                        items:
                          type: string
                        description: "Leave out what matches; may be repeated"
                      includeFrom:
                        type: array
                        items:
                          type: string
                        description: "Take only the paths or globs that a file lists"
                      excludeFrom:
                        type: array
                        items:
                          type: string
                        description: "Leave out the paths or globs that a file lists"
                      sample:
                        x-kubernetes-int-or-string: true
                        description: "Take this percentage of the files, the same ones each time"
                      seed:
                        type: integer
                        minimum: 0
                        maximum: 4294967295
                        description: "Which sample to take (default: 0)"
                      stripComponents:
                        type: integer
                        minimum: 0
                        maximum: 2048
                        description: "Drop the first N parts of each path"
                      pathMap:
                        type: string
                        description: "Move files by a table of old path, new path"
                      followSymlinks:
                        type: boolean
                        description: "Store what local symlinks point at, not the links"
                      onConflict:
                        type: string
                        enum:
                          - first
                          - last
                        description: "Which source wins when two give one path different content"
                      unpack:
                        type: boolean
                        description: "Unpack and merge the archives named as SOURCE"
                      noUnpack:
                        type: boolean
                        description: "Keep an archive named as SOURCE as one file"
                      extract:
                        x-kubernetes-preserve-unknown-fields: true
                        minimum: 0
                        maximum: 8
                        maxItems: 0
                        maxProperties: 0
                        maxLength: 0
                        description: "Unpack archives inside the source, to this depth (1)"
                      charset:
                        type: string
                        description: "Encoding of zip names that do not say, such as CP936"
                      sha256:
                        type: string
                        description: "The hash that a single file must have"
                      allowLfsPointers:
                        type: boolean
                        description: "Store Git LFS, git-annex and DVC pointers instead of refusing them"
                      headers:
                        type: array
                        items:
                          type: string
                        description: "Send \"Name: value\" with HTTP requests; may be repeated"
                      headerHost:
                        type: string
                        description: "The one server that gets the credentials in --header"
                      allowHtml:
                        type: boolean
                        description: "Store web pages instead of refusing them"
                      endpoint:
                        type: string
                        description: "URL of the object store, or of MaxCompute"
                      region:
                        type: string
                        description: "Region of the bucket or table"
                      anonymous:
                        type: boolean
                        description: "Send no credentials to the source"
                      columns:
                        type: array
                        items:
                          type: string
                        description: "Take only these columns of a table, in this order"
                      binaryColumns:
                        type: array
                        items:
                          type: string
                        description: "Write the strings of these columns as base64"
                      tableFormat:
                        type: string
                        enum:
                          - jsonl
                          - csv
                        description: "What a table is written as (default: jsonl)"
                      partRows:
                        type: integer
                        minimum: 1
                        maximum: 1000000000
                        description: "Rows in each file of a table (default: 100000)"
                      tunnelEndpoint:
                        type: string
                        description: "URL of MaxCompute's tunnel (default: ask the service)"
                schedule:
                  type: string
                  minLength: 1
                  description: "When to rebuild it, as for a CronJob"
                preload:
                  type: object
                  description: "Fill the node driver's cache on these nodes"
                  properties:
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
                format:
                  type: string
                  enum:
                    - erofs
                    - squashfs
                    - tar
                  description: "Layers of erofs (the default), squashfs or tar"
                compress:
                  type: string
                  description: "zstd, lz4, gzip or none (default: zstd for squashfs, else none)"
                noTar:
                  type: boolean
                  description: "Write no tar layers: the tag gets the sibling's layers"
                erofsMediaType:
                  type: string
                  description: "Media type of the EROFS tag's layers"
                layerSize:
                  x-kubernetes-int-or-string: true
                  description: "Cut layers to at most this size (default: chosen)"
                maxLayerSize:
                  x-kubernetes-int-or-string: true
                  description: "Only a single larger file may pass this size (default: 10G)"
                labels:
                  type: object
                  additionalProperties:
                    type: string
                  description: "Add a label to the image's config"
                annotations:
                  type: object
                  additionalProperties:
                    type: string
                  description: "Add an annotation to the index and manifests"
                jobs:
                  type: integer
                  minimum: 1
                  maximum: 256
                  description: "Layers to make at once (default: 4 a core, at most 16), and requests to a web server"
                scratch:
                  type: string
                  description: "Directory for data that cannot be streamed"
                chunkSize:
                  x-kubernetes-int-or-string: true
                  description: "Upload in requests of at most this size"
                cacheFrom:
                  type: array
                  items:
                    type: string
                  description: "Also reuse the layers of this image"
                noCache:
                  type: boolean
                  description: "Read every file again"
                maxShrink:
                  x-kubernetes-int-or-string: true
                  description: "Fail if files or bytes drop by more than this against the last version"
                shards:
                  type: integer
                  minimum: 1
                  maximum: 4096
                  description: "How many pods share the build"
                parallelism:
                  type: integer
                  minimum: 1
                  maximum: 4096
                  description: "How many of them run at once (default: all)"
                registrySecret:
                  type: string
                  description: "Docker-registry Secret to push and pull with"
                envFromSecrets:
                  type: array
                  items:
                    type: string
                  description: "Give the pods this Secret's keys as variables; may be repeated"
                serviceAccountName:
                  type: string
                  description: "Run the pods under this account"
                runAs:
                  type: integer
                  minimum: 0
                  maximum: 2147483647
                  description: "Run as this user and group (default: 65532)"
                nodeSelector:
                  type: object
                  additionalProperties:
                    type: string
                  description: "Run only on nodes with this label"
                cpu:
                  x-kubernetes-int-or-string: true
                  description: "Cores that a shard asks for (default: 1)"
                memory:
                  x-kubernetes-int-or-string: true
                  description: "Memory that a shard asks for (default: 1Gi)"
            status:
              type: object
              properties:
                phase:
                  type: string
                reference:
                  type: string
                digest:
                  type: string
                files:
                  type: integer
                bytes:
                  type: integer
                size:
                  type: string
                lastBuildTime:
                  type: string
                observedGeneration:
                  type: integer
                build:
                  type: object
                  properties:
                    number:
                      type: integer
                    request:
                      type: string
                    job:
                      type: string
                    state:
                      type: string
                    failure:
                      type: string
                    lastScheduled:
                      type: string
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                      observedGeneration:
                        type: integer
