# Add to k9s's plugins.yaml. Shift-G opens goldiff on the selected node or job.
plugins:
  goldiff-node:
    shortCut: Shift-G
    description: goldiff
    scopes: [nodes]
    command: goldiff
    background: false
    args: [--context, $CONTEXT, --nodes, $NAME]
  goldiff-job:
    shortCut: Shift-G
    description: goldiff
    scopes: [jobs, jobsets, leaderworkersets, pytorchjobs, mpijobs, trainjobs, rayjobs]
    command: goldiff
    background: false
    args: [--context, $CONTEXT, --job, $NAMESPACE/$NAME]
