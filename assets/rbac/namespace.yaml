# Lists and enters the workloads of one namespace, and no nodes: kubectl apply -n NAMESPACE -f namespace.yaml
# Run goldiff with --namespace NAMESPACE --via exec.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: goldiff
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: goldiff
rules:
- apiGroups: [""]
  resources: [pods, services]
  verbs: [list, watch]
- apiGroups: [batch, batch.volcano.sh]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, mpijobs]
  verbs: [list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [list, watch]
- apiGroups: [ray.io]
  resources: [rayjobs, rayclusters]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [list, watch]
# Only `goldiff why` and the screen's L read these. A log can hold secrets, so leave this out where that matters.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list]
# Asks what a JAX job's service account may do. It stores nothing.
- apiGroups: [authorization.k8s.io]
  resources: [localsubjectaccessreviews]
  verbs: [create]
# A websocket exec is a "get" up to Kubernetes 1.34, and from 1.35 a "create" as well.
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: goldiff
subjects:
- kind: ServiceAccount
  name: goldiff
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: goldiff
