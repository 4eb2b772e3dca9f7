# The role for `flinkup plan` in a pull request. It can only read.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flinkup-plan
rules:
  - apiGroups: [flink.apache.org]
    resources: [flinkdeployments, flinksessionjobs, flinkbluegreendeployments]
    verbs: [get]
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, resourcequotas]
    verbs: [list]
