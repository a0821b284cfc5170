# Keeps a pod from starting on a node on which goldiff finds an error. Copy the init container and its
# volume into your job's pod. It needs no rights, and `kubectl describe pod` shows the reason.
#   kubectl create configmap goldens --from-file=goldens/
apiVersion: v1
kind: Pod
metadata:
  name: gated
spec:
  restartPolicy: Never
  initContainers:
  - name: goldiff
    image: goldiff:0.1.0
    # Only exit code 1 holds the pod back. A pod cannot see all of its node, and a broken golden must not stop every job.
    command:
    - sh
    - -c
    - |
      goldiff --orchestrator local --scope host --machine-type "$MACHINE_TYPE" --golden /etc/goldiff --fail-on error -o line
      [ $? -ne 1 ]
    env:
    - {name: MACHINE_TYPE, value: a3-megagpu-8g}
    - name: GOLDIFF_NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - {name: goldens, mountPath: /etc/goldiff, readOnly: true}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65534
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
  containers:
  - name: work
    image: goldiff:0.1.0
    command: [echo, your job goes here]
  volumes:
  - name: goldens
    configMap: {name: goldens}
