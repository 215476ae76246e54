{{- if .Values.storage.rebuildEtcd }}
{{- if .Values.coordinator.replicas }}{{ fail "storage.rebuildEtcd needs coordinator.replicas=0" }}{{ end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "rtin.name" . }}-rebuild
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    metadata:
      labels:
        {{- include "rtin.selector" . | nindent 8 }}
        app.kubernetes.io/component: rebuild
    spec:
      {{- include "rtin.pod" . | nindent 6 }}
      {{- include "rtin.placement" (omit .Values.coordinator "affinity") | nindent 6 }}
      serviceAccountName: {{ include "rtin.name" . }}-coordinator
      restartPolicy: OnFailure
      containers:
        - name: rebuild
          {{- include "rtin.image" (list dict .) | nindent 10 }}
          {{- include "rtin.container" . | nindent 10 }}
          command: [rtinctl, rebuild]
          env:
            {{- include "rtin.storageEnv" . | nindent 12 }}
            {{- range .Values.coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts: {{- include "rtin.storageMounts" . | nindent 12 }}
      volumes: {{- include "rtin.storageVolumes" . | nindent 8 }}
{{- end }}
