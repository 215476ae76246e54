{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $name := printf "%s-metrics" (include "rtin.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "rtin.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {{- include "rtin.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 7401, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (include "rtin.labels" . | fromYaml) .Values.monitoring.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "rtin.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, interval: 15s}
{{- end }}
