#!/bin/bash
# Any ddecon command as a Slurm job, so that nothing runs on the login node. Submit it where ddecon is on the PATH.
#
#   sbatch deploy/slurm/ddecon.sbatch run analysis.yaml --cluster slurm     # the job submits workers of its own
#   sbatch -c 32 --mem 128G deploy/slurm/ddecon.sbatch fit cohort.zarr ...  # one node, no workers
#
# If the job is pre-empted it is queued again, and if time runs out you submit it again. Both resume.
#SBATCH --job-name=ddecon-driver
#SBATCH --cpus-per-task=2
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@60

# exec hands the signal to ddecon, which then cancels its workers' jobs.
exec ddecon "$@"
