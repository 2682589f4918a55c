# kubectl create secret generic foreact --from-literal=api-key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: foreact
spec:
  selector:
    matchLabels: {app: foreact}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: foreact}
    spec:
      # A Service named foreact would otherwise set FOREACT_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: foreact
          image: foreact:0.2.0 # Built from the Dockerfile and pushed to your registry.
          ports: [{name: http, containerPort: 8000}]
          env:
            - name: FOREACT_API_KEY
              valueFrom:
                secretKeyRef: {name: foreact, key: api-key}
            - {name: FOREACT_MAX_STATE_MB, value: "1024"}
            # To follow a stream through any replica:
            # - {name: FOREACT_MQTT, value: "mqtt://broker:1883"}
          # For the files that the page uploads.
          volumeMounts: [{name: scratch, mountPath: /tmp}]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            # A drain is quicker than the Service is to stop sending connections.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: foreact
spec:
  selector: {app: foreact}
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: foreact
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: foreact}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        # Open streams stay where they are, so new replicas must come before these are full.
        target: {type: Utilization, averageUtilization: 50}
