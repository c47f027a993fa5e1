# A device behind the Service nnhal-device. It needs the Secret nnhal-token: see docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nnhal-device
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: nnhal-device }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nnhal-device }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named hal-something would set HAL_* variables.
      terminationGracePeriodSeconds: 30 # The server gives running calls 25.
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: device
          image: nnhal
          imagePullPolicy: IfNotPresent
          env:
            - { name: HAL_VERSION, value: "1.2" }
            - { name: HAL_THREADS, value: "2" } # The default counts all of the node's cores.
            - { name: HAL_LOG_FORMAT, value: json }
            - name: HAL_TOKEN
              valueFrom:
                secretKeyRef: { name: nnhal-token, key: token }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: health, containerPort: 50052 }
          # gRPC probes speak no TLS, so they use the health port.
          startupProbe:
            grpc: { port: 50052 }
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            grpc: { port: 50052 }
            timeoutSeconds: 5
          livenessProbe:
            grpc: { port: 50052 }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: nnhal-device
spec:
  selector: { app.kubernetes.io/name: nnhal-device }
  sessionAffinity: ClientIP # A prepared model lives in one pod.
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc }
