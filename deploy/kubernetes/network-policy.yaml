# Only the cluster's own pods, and the job that carries its label, reach the scheduler and the workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ddecon-cluster
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: ddecon-cluster
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: ddecon-cluster
