{{- /* A first study for NOTES.txt and `helm test`, on one pool's model. */}}
{{- $pools := include "rtin.pools" . | fromJson }}
{{- if $pools }}
{{- $pool := get $pools (.Values.test.pool | default (keys $pools | sortAlpha | first)) | default nil | required "test.pool names no enabled pool" }}
{{- $served := $pool.model }}
{{- if not $served.id }}{{ $served = get $pool.models (keys $pool.models | sortAlpha | first) }}{{ end }}
{{- $model := merge (pick $served "id" "revision" "context_tokens" "cache" "chat_template_args") (dict "max_output_tokens" 64) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rtin.name" . }}-example
  labels: {{- include "rtin.labels" . | nindent 4 }}
data:
  first.toml: |
    name = "first"
    suite = "tsp"
    conditions = ["C0", "C1"]
    tasks = { source = "builtin:dev", families = ["plain"], tiers = ["easy"], limit = 2 }

    [model]
    {{- range $key, $value := $model }}
    {{ $key }} = {{ include "rtin.toml" $value }}
    {{- end }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "rtin.name" . }}-test
  labels:
    {{- include "rtin.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "rtin.pod" . | nindent 2 }}
  {{- include "rtin.placement" (omit .Values.coordinator "affinity") | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  initContainers:
    - name: submit
      {{- include "rtin.image" (list dict .) | nindent 6 }}
      {{- include "rtin.container" . | nindent 6 }}
      command: [rtinctl, submit, /example/first.toml, --priority=1000, --out=/tmp/result]
      env:
        # The workers decide the model's commit.
        - {name: HF_HUB_OFFLINE, value: "1"}
        {{- include "rtin.clientEnv" . | nindent 8 }}
      resources: &small
        requests: {cpu: 10m, memory: 64Mi}
      volumeMounts:
        - {name: example, mountPath: /example, readOnly: true}
        - {name: access, mountPath: /access, readOnly: true}
        - {name: tmp, mountPath: /tmp}
  containers:
    - name: verify
      {{- include "rtin.image" (list dict .) | nindent 6 }}
      {{- include "rtin.container" . | nindent 6 }}
      command: [rtinctl, verify, /tmp/result, --trust=/signer/signer.pub]
      resources: *small
      volumeMounts:
        - {name: signer, mountPath: /signer, readOnly: true}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: example, configMap: {name: {{ include "rtin.name" . }}-example}}
    {{- include "rtin.accessVolume" (list "submitter" .) | nindent 4 }}
    - name: signer
      secret:
        secretName: {{ include "rtin.secret" (list "signer" .) }}
        items: [{key: signer.pub, path: signer.pub}]
    - {name: tmp, emptyDir: {}}
{{- end }}
