#!/bin/sh
# Drains a node on which goldiff finds an error, with the cause as Slurm's reason. In slurm.conf:
#   Prolog=/usr/local/sbin/slurm-check.sh
#   HealthCheckProgram=/usr/local/sbin/slurm-check.sh
#   HealthCheckInterval=300
# As a Prolog it also keeps the job off the node: Slurm puts the job back in the queue.

# The machine_type of this node's golden, and where the goldens are.
machine_type=dgx-h100
goldens=/etc/goldiff

# Slurm runs this on every node. Leave the folder off those of another type, such as CPU nodes.
[ -d "$goldens" ] || exit 0

# Slurm sets no PATH for these programs.
export PATH=/usr/local/bin:/usr/bin:/bin
export GOLDIFF_NODE_NAME="${SLURMD_NODENAME:?it is slurmd that runs this}"

# The deadline gives a slow nvidia-smi 20 seconds, and ends before Slurm's own minute.
reason=$(goldiff --orchestrator local --scope host --machine-type "$machine_type" --golden "$goldens" \
  --fail-on error --timeout 45 -o line 2>&1)
case $? in
  0) exit 0 ;;
  1) ;;
  # A broken golden, or a fact that could not be read, must not drain a whole fleet.
  *)
    logger -t goldiff -- "$reason"
    exit 0
    ;;
esac

# A node that is out of service already keeps the reason that it has.
case $(sinfo --noheader --all --nodes "$SLURMD_NODENAME" --format %T) in
  drain* | down* | fail*) ;;
  *) scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$reason" ;;
esac
exit 1
