# A StatefulSet only for its stable host names: under a new one, a crashed daemon is reported as silent for a day.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ratchetd-intake
spec:
  serviceName: ratchetd-intake
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: ratchetd-intake }
  template:
    metadata:
      labels: { app: ratchetd-intake, store: client }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # longer than worker.drain
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: ratchetd-intake }
      containers:
        - name: ratchetd
          image: ratchetd
          args: [serve, --role, intake]
          env:
            - name: SLACK_SIGNING_SECRET
              valueFrom: { secretKeyRef: { name: ratchetd, key: SLACK_SIGNING_SECRET } }
            - name: GITHUB_WEBHOOK_SECRET
              valueFrom: { secretKeyRef: { name: ratchetd, key: GITHUB_WEBHOOK_SECRET } }
            - name: SLACK_BOT_TOKEN
              valueFrom: { secretKeyRef: { name: ratchetd, key: SLACK_BOT_TOKEN } }
            - name: GITHUB_TOKEN
              valueFrom: { secretKeyRef: { name: ratchetd, key: GITHUB_TOKEN } }
            - name: ADMIN_TOKEN
              valueFrom: { secretKeyRef: { name: ratchetd, key: ADMIN_TOKEN } }
            - name: NATS_PASSWORD
              valueFrom: { secretKeyRef: { name: ratchetd, key: NATS_PASSWORD } }
            - name: NATS_URL
              value: nats://ratchetd:$(NATS_PASSWORD)@nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
          ports:
            - { name: hooks, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/ratchetd }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # Nothing here needs to last: the store is in NATS.
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: ratchetd-intake
spec:
  clusterIP: None
  selector: { app: ratchetd-intake }
  ports:
    - { name: admin, port: 8081, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ratchetd-intake
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: ratchetd-intake }
