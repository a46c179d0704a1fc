# Workers as Slurm jobs, one worker a job: ddecon fit ... --cluster slurm
# Your own profile needs only `kind` and the keys that differ from these.
kind: slurm
workers: 4
threads: 4             # CPUs per job
memory: 8GB            # per job
walltime: 04:00:00     # a job that ends early or runs out of time is submitted again
queue: null            # the partition
account: null
interface: null        # the network of the scheduler and workers, such as ib0; by default this host's name
setup: []              # shell lines that each job runs first, such as "module load python"
directives: []         # further #SBATCH options, such as --qos=long
logs: ddecon-logs      # the folder for the jobs' output
keys: ~/.cache/ddecon  # where the temporary keys go; the jobs must be able to read it
wait: 2h               # how long a run may go without workers
dashboard: false       # true serves Dask's dashboard on loopback; it needs bokeh
