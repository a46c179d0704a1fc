# Workers as pods, through the Dask Kubernetes operator: ddecon fit s3://... --cluster kubernetes --out s3://...
# Your own profile needs only `kind` and the keys that differ from these.
kind: kubernetes
workers: 4
threads: 4           # CPUs per pod
memory: 8GB          # per pod
image: null          # required: the image that you built from deploy/Dockerfile and pushed
namespace: null      # by default that of your kubectl context
secret: null         # a Secret whose keys become the workers' environment, such as AWS_ACCESS_KEY_ID
service_account: null
wait: 15m            # how long a run may go without workers
