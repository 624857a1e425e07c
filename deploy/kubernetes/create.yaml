# Forms the shards, once all nodes have started. On a group that exists it does nothing.
apiVersion: batch/v1
kind: Job
metadata: {name: holdfast-create}
spec:
  backoffLimit: 20
  # A Job cannot be changed, so it must be gone before the next image is applied.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      restartPolicy: OnFailure
      containers:
        - name: create
          image: holdfast
          args: [create, --shards=3, --replicas=1, --if-missing, --yes]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: HOLDFAST_CLUSTER_SECRET_FILE, value: /etc/holdfast/cluster-secret}
            - name: HOLDFAST_SENTINELS
              value: holdfast-sentinel-0.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-1.holdfast-sentinel.$(NAMESPACE).svc:26379,holdfast-sentinel-2.holdfast-sentinel.$(NAMESPACE).svc:26379
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: secrets, mountPath: /etc/holdfast, readOnly: true}
      volumes:
        - {name: secrets, secret: {secretName: holdfast, defaultMode: 0440}}
