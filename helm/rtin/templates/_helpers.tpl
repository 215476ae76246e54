{{/* Short enough that a pool's or a member's suffix still fits in a name. */}}
{{- define "rtin.name" -}}
{{- ternary .Release.Name (printf "%s-rtin" .Release.Name) (contains "rtin" .Release.Name) | trunc 36 | trimSuffix "-" -}}
{{- end -}}

{{- define "rtin.host" -}}
{{ include "rtin.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "rtin.selector" -}}
app.kubernetes.io/name: rtin
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rtin.labels" -}}
{{ include "rtin.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes an image's values and the root. */}}
{{- define "rtin.image" -}}
{{- $root := index . 1 -}}
{{- $image := merge (deepCopy (index . 0)) $root.Values.image -}}
image: {{ printf "%s:%s" $image.repository (toString ($image.tag | default $root.Chart.AppVersion)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{/* Takes a key of .Values.secrets and the root. */}}
{{- define "rtin.secret" -}}
{{- $root := index . 1 -}}
{{- get $root.Values.secrets (index . 0) | default (printf "%s-%s" (include "rtin.name" $root) (kebabcase (index . 0))) -}}
{{- end -}}

{{/* What every pod has. Service links are off because their RTIN_* variables would be taken for settings. */}}
{{- define "rtin.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "rtin.container" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes a component's values. */}}
{{- define "rtin.placement" -}}
{{- range $key, $value := pick . "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Neither probe depends on etcd, a leader or a model. Readiness waits for the model, however long it loads. */}}
{{- define "rtin.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 3
  timeoutSeconds: 5
{{- end -}}

{{- define "rtin.monitoringEnv" -}}
- {name: RTIN_METRICS_LISTEN, value: "0.0.0.0:7401"}
- {name: RTIN_LOG_FORMAT, value: {{ .Values.monitoring.logFormat }}}
{{- with .Values.monitoring.otlp }}
{{- if .endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote .endpoint }}}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ quote .protocol }}}
{{- end }}
{{- with .headersSecret }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: OTEL_EXPORTER_OTLP_HEADERS}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "rtin.serverName" -}}
{{ .Values.tls.serverName | default (include "rtin.host" .) }}
{{- end -}}

{{/* These two go together, with the volume mounted at /access. The second takes a role and the root. */}}
{{- define "rtin.clientEnv" -}}
- {name: RTIN_COORDINATOR, value: "https://{{ include "rtin.host" . }}:{{ .Values.service.port }}"}
- {name: RTIN_SERVER_NAME, value: {{ include "rtin.serverName" . | quote }}}
- {name: RTIN_CA, value: /access/ca.crt}
- {name: RTIN_TOKEN_FILE, value: /access/token}
{{- end -}}

{{- define "rtin.accessVolume" -}}
{{- $root := index . 1 -}}
- name: access
  projected:
    defaultMode: 0440
    sources:
      - secret:
          name: {{ include "rtin.secret" (list "tls" $root) }}
          items: [{key: ca.crt, path: ca.crt}]
      - secret:
          name: {{ include "rtin.secret" (list "tokens" $root) }}
          items: [{key: {{ index . 0 }}.token, path: token}]
{{- end -}}

{{/* The enabled pools as JSON, each with its defaults filled in. */}}
{{- define "rtin.pools" -}}
{{- $pools := dict -}}
{{- range $name, $own := .Values.pools -}}
{{- $pool := deepCopy $.Values.poolDefaults -}}
{{- /* A merge would take false and 0 for unset. */ -}}
{{- range $key, $value := $own -}}
{{- $isPartial := and (kindIs "map" $value) (has $key (list "modelCache" "autoscaling" "model")) -}}
{{- $merged := $value -}}
{{- if $isPartial -}}
{{- $merged = get $pool $key -}}
{{- range $inner, $innerValue := $value }}{{ $_ := set $merged $inner $innerValue }}{{ end -}}
{{- end -}}
{{- $_ := set $pool $key $merged -}}
{{- end -}}
{{- if and $own $pool.enabled -}}
{{- if not (or $pool.model.id $pool.models) }}{{ fail (printf "pools.%s needs model.id" $name) }}{{ end -}}
{{- $_ := set $pools $name $pool -}}
{{- end -}}
{{- end -}}
{{- toJson $pools -}}
{{- end -}}

{{/* A value as inline TOML. Helm's own toToml writes 8192 as 8192.0. */}}
{{- define "rtin.toml" -}}
{{- if kindIs "map" . -}}
{{- $pairs := list -}}
{{- range $key, $value := . }}{{ $pairs = append $pairs (printf "%s = %s" (toJson $key) (include "rtin.toml" $value)) }}{{ end -}}
{{ printf "{ %s }" (join ", " $pairs) }}
{{- else -}}
{{ toJson . }}
{{- end -}}
{{- end -}}
