{{- /* A Job makes the Secrets, so that rendering is the same each time and no secret enters the release's record. */}}
{{- $missing := list }}
{{- range $key, $existing := .Values.secrets }}
{{- if not (or $existing (and (eq $key "etcdTls") $.Values.etcd.external.endpoints)) }}
{{- $missing = append $missing $key }}
{{- end }}
{{- end }}
{{- if $missing }}
{{- $name := printf "%s-secrets" (include "rtin.name" .) }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $early := merge (dict "helm.sh/hook-weight" "-1") $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations: {{ toJson $early }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations: {{ toJson $early }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations: {{ toJson $early }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
spec:
  template:
    spec:
      {{- include "rtin.pod" . | nindent 6 }}
      {{- include "rtin.placement" (omit .Values.coordinator "affinity") | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      containers:
        - name: secrets
          {{- include "rtin.image" (list dict .) | nindent 10 }}
          {{- include "rtin.container" . | nindent 10 }}
          command:
            - rtinctl
            - credentials
            {{- range $missing }}
            - --secret={{ kebabcase . }}={{ include "rtin.secret" (list . $) }}
            {{- end }}
            {{- /* The certificate is made once, so it names every member that etcd may later have. */}}
            {{- $members := list }}
            {{- range until 5 }}
            {{- $members = append $members (printf "%s-etcd-%d.%s-etcd.%s.svc" (include "rtin.name" $) . (include "rtin.name" $) $.Release.Namespace) }}
            {{- end }}
            {{- range concat (list (include "rtin.name" .) (include "rtin.host" .)) .Values.tls.extraHosts $members }}
            - {{ printf "--host=%s" . | quote }}
            {{- end }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
{{- end }}
