{{- $scheme := ternary "HTTPS" "HTTP" (hasKey .Values.settings "tls_certificate") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "moorage.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "moorage.labels" . | nindent 8 }}
    spec:
      # As process 1 the server would ignore the signal that ends it when its lease runs out.
      shareProcessNamespace: true
      # Or a Service named moorage would set MOORAGE_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: database
          args: [db, upgrade]
          {{- include "moorage.container" . | nindent 10 }}
      containers:
        - name: server
          args: [serve]
          {{- include "moorage.container" . | nindent 10 }}
          ports:
            - {name: api, containerPort: 9511}
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthcheck, port: api, scheme: {{ $scheme }}}
            initialDelaySeconds: 30
            timeoutSeconds: 10
          lifecycle:
            preStop: {sleep: {seconds: 5}}
      volumes:
        - {name: state, emptyDir: {}}
        - name: secret
          secret: {secretName: {{ .Values.secret | quote }}, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  selector: {{- include "moorage.labels" . | nindent 4 }}
  ports:
    - {name: api, port: 9511, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "moorage.labels" . | nindent 6 }}
