# The services refuse to start, and are restarted, until this has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: stoker-migrate
spec:
  ttlSecondsAfterFinished: 60  # So that the next `kubectl apply` runs it again.
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false  # They would be variables that start with STOKER_.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: migrate
          args: [migrate]
          image: stoker
          envFrom: [{configMapRef: {name: stoker}}, {secretRef: {name: stoker}}]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
