# Put this in the chart's `templates` folder. Flux runs it too, for a HelmRelease.
apiVersion: batch/v1
kind: Job
metadata:
  name: orders-verify
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: flinkup
      containers:
        - name: flinkup
          image: registry.example.com/tools/flinkup:latest # your own image with flinkup and Java
          command: [flinkup, verify, /runbooks/orders.yaml]
          volumeMounts:
            - {name: runbooks, mountPath: /runbooks}
      volumes:
        - name: runbooks
          configMap: {name: orders-runbook}
