# Migrates the database schema. The services exit and are restarted until this Job has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: stoker-migrate
spec:
  ttlSecondsAfterFinished: 60  # Deletes the Job, so that the next `kubectl apply` runs it again.
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false  # Service links would add STOKER_* variables, the prefix of Stoker's settings.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: migrate
          args: [migrate]
          image: stoker
          envFrom: [{configMapRef: {name: stoker}}, {secretRef: {name: stoker}}]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
