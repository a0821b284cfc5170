# Beside reader.yaml, what --via debug-pod --debug-namespace goldiff needs.
# Whoever may create a pod that sees the host can read every file and process on every node.
apiVersion: v1
kind: Namespace
metadata:
  name: goldiff
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: goldiff
  namespace: goldiff
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: goldiff-debug-pod
  namespace: goldiff
rules:
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [create, patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create, patch, delete]
# "create" is for a dry run, which shows whether Pod Security would refuse the DaemonSet's pods.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, create]
# A websocket exec is a "get" up to Kubernetes 1.34, and from 1.35 a "create" as well.
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: goldiff-debug-pod
  namespace: goldiff
subjects:
- kind: ServiceAccount
  name: goldiff
  namespace: goldiff
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: goldiff-debug-pod
