# A scheduler and workers in containers, with mutual TLS and no published port. DATA is seen as /data.
#
#   export DATA=$PWD RUN_AS=$(id -u):$(id -g) COMPOSE_FILE=deploy/compose.yaml
#   docker compose run --rm client ddecon fit cohort.zarr --primary disease --out results \
#       --scheduler tls://scheduler:8786 --keys /keys/cluster
#   docker compose down --volumes
name: ddecon

x-ddecon: &ddecon
  build: {context: .., dockerfile: deploy/Dockerfile}
  user: ${RUN_AS:-1000:1000}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL]
  volumes:
    - keys:/keys
    - ${DATA:?set DATA to the folder that holds your data}:/data

services:
  keys:
    <<: *ddecon
    command: [ddecon, keys, /keys/cluster]
  scheduler:
    <<: *ddecon
    depends_on:
      keys: {condition: service_completed_successfully}
    command:
      - dask
      - scheduler
      - --host=scheduler
      - --port=8786
      - --protocol=tls
      - --tls-ca-file=/keys/cluster/tls.crt
      - --tls-cert=/keys/cluster/tls.crt
      - --tls-key=/keys/cluster/tls.key
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --preload=ddecon.cluster.tls
  worker:
    <<: *ddecon
    depends_on: [scheduler]
    deploy: {replicas: 2}
    mem_limit: 4g
    command:
      - dask
      - worker
      - tls://scheduler:8786
      - --nthreads=1
      - --memory-limit=4GiB
      - --tls-ca-file=/keys/cluster/tls.crt
      - --tls-cert=/keys/cluster/tls.crt
      - --tls-key=/keys/cluster/tls.key
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --preload=ddecon.cluster.tls
      - --preload-nanny=ddecon.cluster.tls
  client:
    <<: *ddecon
    depends_on: [worker]
    profiles: [client]

volumes:
  keys:
