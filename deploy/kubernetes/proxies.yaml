# Where plain clients connect. They are never sent anywhere else, so with "type: LoadBalancer"
# or "type: NodePort" this also lets in clients outside Kubernetes. See docs/install.md first.
apiVersion: v1
kind: Service
metadata: {name: holdfast-proxy}
spec:
  type: ClusterIP
  # One proxy keeps the order between a pod's SUBSCRIBE and its other connections.
  sessionAffinity: ClientIP
  selector: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: proxy}
  ports:
    - {name: clients, port: 6379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: holdfast-proxy}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: proxy}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: holdfast-proxy}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: proxy}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # The wait of preStop, and shutdown-timeout, fit in this.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: proxy}
      containers:
        - name: proxy
          image: holdfast
          args:
            - proxy
            - --bind=* -::*
            - --sentinels=$(HOLDFAST_SENTINELS)
            - --cluster-secret-file=/etc/holdfast/cluster-secret
            # With --metrics-tls=yes, give both probes "scheme: HTTPS".
            - --metrics-port=9379
            - --log-format=json
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - name: HOLDFAST_SENTINELS
              value: holdfast-sentinel-0.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-1.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-2.holdfast-sentinel.$(NAMESPACE).svc:26379
          ports:
            - {name: clients, containerPort: 6379}
            - {name: metrics, containerPort: 9379}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 2, periodSeconds: 2}
          # A deleted pod takes new clients until the service has stopped sending them.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          resources:
            # Half of the limit is for clients' buffers.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: secrets, mountPath: /etc/holdfast, readOnly: true}
      volumes:
        # The nodes check clients' passwords, so a proxy needs no requirepass.
        - {name: secrets, secret: {secretName: holdfast, defaultMode: 0440, items: [{key: cluster-secret, path: cluster-secret}]}}
