# One analysis on the cluster of cluster.yaml. Edit the URLs. A pod that is evicted starts again and resumes.
apiVersion: batch/v1
kind: Job
metadata:
  name: ddecon-fit
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      # Bad input will be as bad the next time.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels:
        dask.org/cluster-name: ddecon-cluster
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: keys
          secret: {secretName: ddecon-cluster-keys, defaultMode: 0440}
      containers:
        - name: ddecon
          image: ddecon:latest
          command: [ddecon, fit]
          args:
            - s3://bucket/cohort.zarr
            - --primary=disease
            - --out=s3://bucket/results
            - --scheduler=tls://ddecon-cluster-scheduler:8786
            - --keys=/keys
            - --wait=15m
          envFrom:
            - secretRef: {name: ddecon-storage, optional: true}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
