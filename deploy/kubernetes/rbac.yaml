# Whoever may make pods in a namespace can read its secrets, so the pools have one apart from the server's.
apiVersion: v1
kind: Namespace
metadata:
  name: creel
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: Namespace
metadata:
  name: creel-pools
  labels: { pod-security.kubernetes.io/enforce: baseline }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: creel, namespace: creel }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: creel, namespace: creel-pools }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete, list, watch] }
  # Each pod's token. Kubernetes removes it with the pod.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: creel, namespace: creel-pools }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: creel }
subjects:
  - { kind: ServiceAccount, name: creel, namespace: creel }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: creel-zones }
rules:
  # The zone of a pod's machine becomes its rack.
  - { apiGroups: [""], resources: [nodes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: creel-zones }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: creel-zones }
subjects:
  - { kind: ServiceAccount, name: creel, namespace: creel }
