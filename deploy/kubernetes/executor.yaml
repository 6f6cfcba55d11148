apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoker-executor
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: executor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: executor}
    spec:
      enableServiceLinks: false  # Service links would add STOKER_* variables, the prefix of Stoker's settings.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: executor
          args: [executor]
          image: stoker
          envFrom: [{configMapRef: {name: stoker}}, {secretRef: {name: stoker}}]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          ports:
            - {name: monitor, containerPort: 9404}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {}}]
