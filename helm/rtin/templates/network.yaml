{{- if .Values.networkPolicy.enabled }}
{{- $release := include "rtin.selector" . | fromYaml }}
{{- $pods := dict }}
{{- range list "coordinator" "worker" "etcd" "rebuild" }}
{{- $_ := set $pods . (dict "podSelector" (dict "matchLabels" (merge (dict "app.kubernetes.io/component" .) $release))) }}
{{- end }}
{{- $clients := list }}
{{- with .Values.networkPolicy.clients }}{{ $clients = append . (dict "podSelector" (dict "matchLabels" $release)) }}{{ end }}
{{- $metrics := dict "port" 7401 "from" .Values.networkPolicy.scrapers }}
{{- $rules := dict "coordinator" (list (dict "port" 7400 "from" $clients) $metrics) "worker" (list $metrics) }}
{{- if not .Values.etcd.external.endpoints }}
{{- $_ := set $rules "etcd" (list (dict "port" 2379 "from" (list $pods.coordinator $pods.rebuild)) (dict "port" 2380 "from" (list $pods.etcd))) }}
{{- end }}
{{- range $component, $ingress := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rtin.name" $ }}-{{ $component }}
  labels: {{- include "rtin.labels" $ | nindent 4 }}
spec:
  podSelector: {{ toJson (get $pods $component).podSelector }}
  policyTypes: [Ingress]
  ingress:
    {{- range $ingress }}
    - ports: [{port: {{ .port }}}]
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
