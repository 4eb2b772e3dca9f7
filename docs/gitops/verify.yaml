# The service account and the role for `flinkup verify`. It cannot change a resource.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flinkup
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flinkup-verify
rules:
  - apiGroups: [flink.apache.org]
    resources: [flinkdeployments, flinksessionjobs, flinkbluegreendeployments]
    verbs: [get]
  # `create` triggers a checkpoint of a job that takes them rarely.
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flinkup-verify
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flinkup-verify}
subjects:
  - {kind: ServiceAccount, name: flinkup}
---
# The runbook has no `to`, so `verify` follows whichever spec the sync has applied.
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders-runbook
data:
  orders.yaml: |
    version: 1
    job: orders
    cluster:
      kubernetes:
        resource: flinkdeployment/orders
    state: s3://shop-flink/flinkup
