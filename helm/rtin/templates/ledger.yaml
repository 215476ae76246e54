{{- if not (or .Values.storage.s3.url .Values.storage.volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "rtin.name" . }}-ledger
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [{{ .Values.storage.volume.accessMode }}]
  {{- with .Values.storage.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.storage.volume.size }}}
{{- end }}
