# Three daemons as one cluster. Bring PostgreSQL, a bucket, the image, and the secret `computerd`.
# See docs/deploying.md, which says what has been tested.
apiVersion: v1
kind: ConfigMap
metadata:
  name: computerd
data:
  config.toml: |
    [http]
    listen = "0.0.0.0:8750"
    behind_proxy = true  # your ingress provides TLS
    hosts = ["computerd", "computerd.*", "repl.example.com"]

    # Keep this section last: each pod appends its own `advertise`.
    [cluster]
    database = "postgresql://computerd@postgres/computerd"
    storage = "s3://computerd/main"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: computerd
spec:
  replicas: 3
  selector:
    matchLabels: {app: computerd}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: computerd}
    spec:
      terminationGracePeriodSeconds: 90  # accepted cells get 60 s
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 8750
        runAsGroup: 8750
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: computerd}
      containers:
        - name: computerd
          image: computerd:latest
          command: [tini, --, sh, -ec]
          args:
            - |
              cat /etc/computerd/config.toml >/tmp/config.toml
              printf '\nadvertise = "http://%s:8750"\n' "$POD_IP" >>/tmp/config.toml
              exec computerd serve --config /tmp/config.toml
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - secretRef: {name: computerd}  # PGPASSWORD, and the AWS_ variables
          ports:
            - {name: http, containerPort: 8750}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          # It passes while PostgreSQL is away, since a restart would not help.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 6Gi}  # above `max_memory_bytes` under [isolates]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/computerd, readOnly: true}
            - {name: cache, mountPath: /var/lib/computerd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: computerd}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: computerd
spec:
  selector: {app: computerd}
  ports:
    - {name: http, port: 8750, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: computerd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: computerd}
