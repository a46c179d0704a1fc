# Worker processes on this machine: ddecon fit ... --cluster laptop
kind: local
workers: null     # one for each physical core, as far as memory allows
threads: 1        # per worker
memory: null      # per worker; by default they share half of the machine's, leaving the rest to you
wait: 1m          # how long a run may go without workers
dashboard: false  # true serves Dask's dashboard on loopback; it needs bokeh
