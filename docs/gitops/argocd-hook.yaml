# Argo CD runs this after each sync, and marks the sync as failed if flinkup exits with code 4.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: orders-verify-
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: HookSucceeded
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
