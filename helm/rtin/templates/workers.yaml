{{- range $pool, $own := include "rtin.pools" . | fromJson }}
{{- $name := printf "%s-worker-%s" (include "rtin.name" $) $pool }}
{{- $selector := merge (include "rtin.selector" $ | fromYaml) (dict "app.kubernetes.io/component" "worker" "rtin/pool" $pool) }}
{{- $resources := deepCopy $own.resources }}
{{- if $own.gpus }}
{{- $_ := set $resources "limits" (merge (dict $own.gpuResource $own.gpus) ($resources.limits | default dict)) }}
{{- $runtime := $own.model.runtime | default dict }}
{{- $launches := and (has $runtime.kind (list "vllm" "sglang" "llama-server")) (not $runtime.url) }}
{{- if and $launches (not (hasKey $runtime "gpus")) (not $own.models) }}{{ $_ := set $runtime "gpus" $own.gpus }}{{ end }}
{{- end }}
{{- $config := "" }}
{{- range $key, $value := pick $own "model" "models" }}
{{- if $value }}{{ $config = printf "%s%s = %s\n" $config $key (include "rtin.toml" $value) }}{{ end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" $ | nindent 4 }}
data:
  worker.toml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" $ | nindent 4 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ int $own.loadSeconds }}
  {{- if $own.gpus }}
  # A new pod would wait for ever for the GPU that the old one holds.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $selector }}
      annotations:
        checksum/config: {{ sha256sum $config }}
    spec:
      {{- include "rtin.pod" $ | nindent 6 }}
      {{- include "rtin.placement" $own | nindent 6 }}
      automountServiceAccountToken: false
      # After the drain, the worker uploads its last rows and stops its server.
      terminationGracePeriodSeconds: {{ add (int $own.drainSeconds) 20 }}
      containers:
        - name: worker
          {{- include "rtin.image" (list $own.image $) | nindent 10 }}
          {{- include "rtin.container" $ | nindent 10 }}
          command: [rtinctl, worker, --data=/data, --config=/config/worker.toml, --drain-seconds={{ int $own.drainSeconds }}]
          env:
            - name: RTIN_ALLOW_PROGRAMS
              value: {{ $own.allowPrograms | default false | toString | quote }}
            - name: RTIN_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: HOME, value: /home/rtin}
            - {name: HF_HUB_CACHE, value: /models}
            {{- if $own.modelCache.readOnly }}
            - {name: HF_HUB_OFFLINE, value: "1"}
            {{- end }}
            {{- if not $own.gpus }}
            # CUDA images would otherwise see every GPU of the node.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            {{- end }}
            {{- with $own.hubTokenSecret }}
            - name: HF_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: HF_TOKEN}}
            {{- end }}
            {{- include "rtin.clientEnv" $ | nindent 12 }}
            {{- include "rtin.monitoringEnv" $ | nindent 12 }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 7401}
          {{- include "rtin.probes" $ | nindent 10 }}
          resources: {{ toJson $resources }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: access, mountPath: /access, readOnly: true}
            - {name: models, mountPath: /models, readOnly: {{ $own.modelCache.readOnly }}}
            - {name: data, mountPath: /data}
            - {name: home, mountPath: /home/rtin}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- include "rtin.accessVolume" (list "worker" $) | nindent 8 }}
        - name: models
          {{- with $own.modelCache.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: {{ $own.modelCache.readOnly }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: data, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ quote $own.shmSize }}}}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- with $own.autoscaling }}
{{- if .enabled }}
{{- $ids := list }}
{{- range append (values $own.models) $own.model }}{{ with .id }}{{ $ids = append $ids (regexQuoteMeta .) }}{{ end }}{{ end }}
{{- if not $.Values.monitoring.serviceMonitor.enabled }}
{{- fail "autoscaling reads the queue through Prometheus, so set monitoring.serviceMonitor.enabled" }}
{{- end }}
{{- $series := printf "namespace=%q,service=\"%s-metrics\"" $.Release.Namespace (include "rtin.name" $) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name | trunc 54 | trimSuffix "-" }}
  labels: {{- include "rtin.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  cooldownPeriod: {{ int .cooldownSeconds }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling needs monitoring.prometheusUrl" $.Values.monitoring.prometheusUrl | quote }}
        # Open rows include leased ones, so the pool stays until its last row is committed.
        query: {{ printf "sum(max by (model) (rtin_open_rows{%s,model=~%q}))" $series (sortAlpha $ids | uniq | join "|") | quote }}
        threshold: {{ int .rowsPerWorker | quote }}
{{- end }}
{{- end }}
{{- end }}
