# All that flinkup needs, in the namespace of the resource. Bind it to its user or service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flinkup
rules:
  # Only `jobs` and `init` need `list`.
  - apiGroups: [flink.apache.org]
    resources: [flinkdeployments, flinksessionjobs, flinkbluegreendeployments]
    verbs: [get, list, update]
  # Flink's REST API. `create` triggers checkpoints, and savepoints with which the job runs on.
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get, create]
  # These are optional. A pod shows the digest of the running image, and a quota shows whether a
  # FlinkBlueGreenDeployment's second cluster fits.
  - apiGroups: [""]
    resources: [pods, resourcequotas]
    verbs: [list]
