# Runs the gate every hour. A failed Job means drift, and its log is the report.
# It needs rbac/exec.yaml, the image that assets/package builds, and your goldens:
#   kubectl -n goldiff create configmap goldens --from-file=goldens/
apiVersion: batch/v1
kind: CronJob
metadata:
  name: goldiff
  namespace: goldiff
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: goldiff
          restartPolicy: Never
          containers:
          - name: goldiff
            image: goldiff:0.1.0
            command: [goldiff, --once, --no-history, --via, exec, --golden, /etc/goldiff, --fail-on, error]
            volumeMounts:
            - {name: goldens, mountPath: /etc/goldiff, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            securityContext:
              runAsNonRoot: true
              runAsUser: 65534
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
              seccompProfile: {type: RuntimeDefault}
          volumes:
          - name: goldens
            configMap: {name: goldens}
          - name: scratch
            emptyDir: {}
