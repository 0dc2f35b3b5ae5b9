# A non-root pod that reads every file of a dataset and prints one checksum for all of them.
# Set `reference` to the line that `databake build --push` printed.
apiVersion: v1
kind: Pod
metadata:
  name: read-dataset
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
  containers:
    - name: reader
      image: busybox:1.37
      command:
        - sh
        - -c
        - |
          set -e -o pipefail
          cd /data
          files=$(find . -type f -print0 | tr -cd '\0' | wc -c)
          sum=$(find . -type f -print0 | sort -z | xargs -0 cat | sha256sum)
          echo "user $(id -u) read $files files: ${sum%% *}"
      volumeMounts:
        - name: dataset
          mountPath: /data
          readOnly: true
  volumes:
    - name: dataset
      image:
        reference: registry.example.com/fashion:v1
        # With IfNotPresent, a node would keep an older version of a tag. Layers that it has are not pulled again.
        pullPolicy: Always
