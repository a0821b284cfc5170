# Lists nodes, pods and jobs in the whole cluster. Nodes are then read over SSH.
# For a person, add them to the binding's subjects.
apiVersion: v1
kind: Namespace
metadata:
  name: goldiff
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: goldiff
  namespace: goldiff
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: goldiff-reader
rules:
- apiGroups: [""]
  resources: [nodes, pods, services]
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
  resources: [resourceclaims, resourceslices]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: goldiff-reader
subjects:
- kind: ServiceAccount
  name: goldiff
  namespace: goldiff
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: goldiff-reader
