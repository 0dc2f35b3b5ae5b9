# An eight-shard build of a directory on the claim `raw`. Print your own, so that each build gets a new id:
#   databake k8s build-job pvc://raw/laion -t registry.example.com/laion:v1 --shards 8 --name laion-v1 --build-id example \
#     --registry-secret push --databake-image registry.example.com/databake:0.2.0
apiVersion: batch/v1
kind: Job
metadata:
  name: laion-v1-shards
  labels:
    app.kubernetes.io/name: databake
    io.databake.build: laion-v1
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob
        onExitCodes:
          operator: In
          values:
            - 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: databake
        io.databake.build: laion-v1
        sidecar.istio.io/inject: "false"
      annotations:
        sidecar.istio.io/inject: "false"
        io.databake.recipe: "image:\n  - registry.example.com/laion:v1\npush: true\nscratch: /scratch\nsources:\n  - from: /claims/raw/laion\n"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: build
          image: registry.example.com/databake:0.2.0
          args:
            - build
            - --build-id=example
            - "--shard=$(JOB_COMPLETION_INDEX)/8"
            - --recipe=/recipe/databake.yaml
          resources:
            requests:
              cpu: "1"
              memory: "1Gi"
          securityContext:
            allowPrivilegeEscalation: false
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: scratch
              mountPath: /scratch
            - name: recipe
              mountPath: /recipe
              readOnly: true
            - name: claim-2
              mountPath: /claims/raw
              readOnly: true
            - name: registry-login
              mountPath: /etc/databake/login
              readOnly: true
          env:
            - name: DOCKER_CONFIG
              value: /etc/databake/login
      imagePullSecrets:
        - name: push
      volumes:
        - name: scratch
          emptyDir: {}
        - name: recipe
          downwardAPI:
            items:
              - path: databake.yaml
                fieldRef:
                  fieldPath: "metadata.annotations['io.databake.recipe']"
        - name: claim-2
          persistentVolumeClaim:
            claimName: raw
            readOnly: true
        - name: registry-login
          secret:
            secretName: push
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              io.databake.build: laion-v1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: laion-v1-assemble
  labels:
    app.kubernetes.io/name: databake
    io.databake.build: laion-v1
spec:
  backoffLimit: 1
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob
        onExitCodes:
          operator: In
          values:
            - 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: databake
        io.databake.build: laion-v1
        sidecar.istio.io/inject: "false"
      annotations:
        sidecar.istio.io/inject: "false"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: assemble
          image: registry.example.com/databake:0.2.0
          args:
            - assemble
            - --build-id=example
            - --shards=8
            - --tag=registry.example.com/laion:v1
            - --wait=24h
            - --scratch=/scratch
            - --digest-file=/dev/termination-log
          resources:
            requests:
              cpu: "50m"
              memory: "128Mi"
          securityContext:
            allowPrivilegeEscalation: false
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: scratch
              mountPath: /scratch
            - name: registry-login
              mountPath: /etc/databake/login
              readOnly: true
          env:
            - name: DOCKER_CONFIG
              value: /etc/databake/login
      imagePullSecrets:
        - name: push
      volumes:
        - name: scratch
          emptyDir: {}
        - name: registry-login
          secret:
            secretName: push
