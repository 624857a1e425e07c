# Gives each pod a name that outlives its address. Pods must find each other before they are ready.
apiVersion: v1
kind: Service
metadata: {name: holdfast-sentinel}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: sentinel}
  ports:
    - {name: clients, port: 26379}
    - {name: metrics, port: 9379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: holdfast-sentinel}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: sentinel}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: holdfast-sentinel}
spec:
  serviceName: holdfast-sentinel
  replicas: 3
  # No pod is ready alone, so OrderedReady would never get past the first after a whole restart.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: sentinel}
  template:
    metadata:
      labels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: sentinel}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # The wait of preStop, and two minutes to stop.
      terminationGracePeriodSeconds: 420
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: sentinel}
      containers:
        - name: sentinel
          image: holdfast
          args:
            - sentinel
            - --bind=* -::*
            - --dir=/data
            - --sentinels=$(HOLDFAST_SENTINELS)
            - --cluster-secret-file=$(HOLDFAST_CLUSTER_SECRET_FILE)
            - --requirepass-file=/etc/holdfast/requirepass
            # Probes need no password, so --metrics-password-file changes nothing below.
            # With --metrics-tls=yes, give both probes and preStop "scheme: HTTPS".
            - --metrics-port=9379
            - --log-format=json
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: HOLDFAST_CLUSTER_SECRET_FILE, value: /etc/holdfast/cluster-secret}
            - name: HOLDFAST_SENTINELS
              value: holdfast-sentinel-0.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-1.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-2.holdfast-sentinel.$(NAMESPACE).svc:26379
          ports:
            - {name: clients, containerPort: 26379}
            - {name: control, containerPort: 36379}
            - {name: metrics, containerPort: 9379}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6, terminationGracePeriodSeconds: 30}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 2, periodSeconds: 2}
          # With Parallel, an update deletes a pod while one with a lower number is not ready.
          # The pod therefore runs on until the other sentinels answer.
          lifecycle: {preStop: {httpGet: {path: "/stoppable?wait=300", port: metrics}}}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/holdfast, readOnly: true}
      volumes:
        - {name: secrets, secret: {secretName: holdfast, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
