# A scheduler and its workers, for the Dask Kubernetes operator. Nothing is exposed outside the cluster.
#
#   ddecon keys keys/
#   kubectl create secret generic ddecon-cluster-keys --from-file=keys/
#   kubectl apply -f network-policy.yaml -f cluster.yaml -f job.yaml
#
# Replace ddecon:latest with the image that you built from ../Dockerfile and pushed.
# `--cluster kubernetes` makes its clusters from this file and network-policy.yaml.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: ddecon-cluster
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - name: keys
          secret: {secretName: ddecon-cluster-keys, defaultMode: 0440}
      containers:
        - name: scheduler
          image: ddecon:latest
          command: [dask, scheduler]
          args:
            - --host=0.0.0.0
            - --port=8786
            - --protocol=tls
            - --tls-ca-file=/keys/tls.crt
            - --tls-cert=/keys/tls.crt
            - --tls-key=/keys/tls.key
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --preload=ddecon.cluster.tls
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
          startupProbe:
            tcpSocket: {port: tcp-comm}
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: &container
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: keys, mountPath: /keys, readOnly: true}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: ddecon-cluster
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *pod
      volumes: *volumes
      containers:
        - name: worker
          image: ddecon:latest
          command: [dask, worker]
          args:
            - tls://ddecon-cluster-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=$(THREADS)
            - --memory-limit=$(MEMORY)
            - --tls-ca-file=/keys/tls.crt
            - --tls-cert=/keys/tls.crt
            - --tls-key=/keys/tls.key
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --preload=ddecon.cluster.tls
            - --preload-nanny=ddecon.cluster.tls
          env:
            - name: THREADS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - name: MEMORY
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
          envFrom:
            # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, outside AWS, AWS_ENDPOINT_URL
            - secretRef: {name: ddecon-storage, optional: true}
          resources:
            limits: {cpu: "4", memory: 8Gi}
          securityContext: *container
          volumeMounts: *mounts
