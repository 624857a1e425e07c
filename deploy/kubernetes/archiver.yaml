# Keeps an archive from which the group can be restored to any moment. See docs/install.md.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: holdfast-archiver}
spec:
  # With a bucket, a second one waits as a spare. With volumes, each would keep an archive of its own.
  replicas: 1
  serviceName: holdfast-archiver
  selector:
    matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: archiver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: archiver}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        # It listens on no port, and so has no probes. The sentinels' metrics say how it fares.
        - name: archiver
          image: holdfast
          args:
            - archive
            # The volume is lost with its site. To survive that, name s3://BUCKET/PREFIX here.
            - /data/archive
            - --keep=7d
            - --snapshot-every=6h
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: HOLDFAST_CLUSTER_SECRET_FILE, value: /etc/holdfast/cluster-secret}
            - name: HOLDFAST_SENTINELS
              value: holdfast-sentinel-0.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-1.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-2.holdfast-sentinel.$(NAMESPACE).svc:26379
          # For the AWS_ variables, and HOLDFAST_ARCHIVE_KEY.
          envFrom:
            - secretRef: {name: holdfast-archive, optional: true}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/holdfast, readOnly: true}
      volumes:
        - {name: secrets, secret: {secretName: holdfast, defaultMode: 0440, items: [{key: cluster-secret, path: cluster-secret}]}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
