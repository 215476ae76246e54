{{/* The host names of the bundled etcd's members, with commas between them. */}}
{{- define "rtin.etcdHosts" -}}
{{- $name := printf "%s-etcd" (include "rtin.name" .) -}}
{{- range $member := until (int .Values.etcd.replicas) -}}
{{ if $member }},{{ end }}{{ $name }}-{{ $member }}.{{ $name }}.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end -}}

{{- define "rtin.etcdSecret" -}}
{{- ternary (include "rtin.secret" (list "etcdTls" .)) .Values.etcd.external.tlsSecret (empty .Values.etcd.external.endpoints) -}}
{{- end -}}

{{/* These three give a container etcd and the ledger. */}}
{{- define "rtin.storageEnv" -}}
{{- $external := .Values.etcd.external -}}
{{- if $external.endpoints -}}
- {name: RTIN_ETCD, value: {{ join "," $external.endpoints | quote }}}
- {name: RTIN_ETCD_PREFIX, value: {{ $external.prefix | default (printf "/rtin/%s/%s" .Release.Namespace .Release.Name) | quote }}}
- {name: RTIN_ETCD_NO_COMPACTION, value: {{ not $external.compact | quote }}}
{{- with $external.authSecret }}
- name: RTIN_ETCD_USER
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
- name: RTIN_ETCD_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- end }}
{{- else -}}
- {name: RTIN_ETCD, value: "https://{{ include "rtin.etcdHosts" . | replace "," ":2379,https://" }}:2379"}
{{- end }}
{{- if include "rtin.etcdSecret" . }}
- {name: RTIN_ETCD_CA, value: /etcd-tls/ca.crt}
{{- if or (not $external.endpoints) $external.clientCertificate }}
- {name: RTIN_ETCD_CERT, value: /etcd-tls/tls.crt}
- {name: RTIN_ETCD_KEY, value: /etcd-tls/tls.key}
{{- end }}
{{- end }}
{{- with .Values.storage.s3 }}
- {name: RTIN_OBJECTS, value: {{ .url | default "/ledger/rtin" | quote }}}
{{- range $name, $value := dict "AWS_ENDPOINT_URL" .endpoint "AWS_REGION" .region }}
{{- if $value }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- if .existingSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom: {secretKeyRef: {name: {{ quote $.Values.storage.s3.existingSecret }}, key: {{ . }}}}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "rtin.storageMounts" -}}
- {name: data, mountPath: /data}
{{- if not .Values.storage.s3.url }}
- {name: ledger, mountPath: /ledger}
{{- end }}
{{- if include "rtin.etcdSecret" . }}
- {name: etcd-tls, mountPath: /etcd-tls, readOnly: true}
{{- end }}
{{- end -}}

{{- define "rtin.storageVolumes" -}}
- {name: data, emptyDir: {}}
{{- if not .Values.storage.s3.url }}
- name: ledger
  persistentVolumeClaim:
    claimName: {{ .Values.storage.volume.existingClaim | default (printf "%s-ledger" (include "rtin.name" .)) }}
{{- end }}
{{- with include "rtin.etcdSecret" . }}
- name: etcd-tls
  secret: {secretName: {{ quote . }}, defaultMode: 0440}
{{- end }}
{{- end -}}
