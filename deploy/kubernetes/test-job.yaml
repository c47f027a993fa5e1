# hal-vts against nnhal-device, one pod a shard. The Job fails if any shard does.
apiVersion: batch/v1
kind: Job
metadata:
  name: nnhal-vts
spec:
  completionMode: Indexed
  completions: 4 # The same as SHARDS below.
  parallelism: 4
  backoffLimitPerIndex: 0 # A retry could hide a failure. The other shards still finish.
  activeDeadlineSeconds: 3600
  template:
    metadata:
      labels: { app.kubernetes.io/name: nnhal-vts }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: vts
          image: nnhal
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -c
            - |
              until hal-client health --target "$TARGET"; do sleep 2; done
              shard=$((JOB_COMPLETION_INDEX + 1))
              exec hal-vts --target "$TARGET" --shard "$shard/$SHARDS" "$@"
            - vts
          args: [] # More options for hal-vts.
          env:
            - { name: TARGET, value: "nnhal-device:50051" }
            - { name: SHARDS, value: "4" }
            - name: HAL_TOKEN
              valueFrom:
                secretKeyRef: { name: nnhal-token, key: token }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - { name: data, emptyDir: {} }
