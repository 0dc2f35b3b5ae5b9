# A PyTorchJob whose replicas read a dataset at /data. To point it at yours, pinned by digest:
#   databake k8s attach HOST/REPO:TAG -f pytorchjob.yaml --replace | kubectl apply -f -
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: registry.example.com/trainer:v1
              command: [python, train.py, --data, /data]
              volumeMounts:
                - {name: dataset, mountPath: /data, readOnly: true}
          volumes:
            - name: dataset
              image:
                reference: registry.example.com/fashion:v1
                pullPolicy: Always
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: registry.example.com/trainer:v1
              command: [python, train.py, --data, /data]
              volumeMounts:
                - {name: dataset, mountPath: /data, readOnly: true}
          volumes:
            - name: dataset
              image:
                reference: registry.example.com/fashion:v1
                pullPolicy: Always
