{{- $name := include "rtin.name" . }}
{{- $sharesNode := and (not .Values.storage.s3.url) (eq .Values.storage.volume.accessMode "ReadWriteOnce") }}
{{- $selector := merge (include "rtin.selector" . | fromYaml) (dict "app.kubernetes.io/component" "coordinator") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.coordinator.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # Any coordinator passes a call on to the leader.
  selector: {{ toJson $selector }}
  ports:
    - {name: tls-grpc, port: {{ .Values.service.port }}, targetPort: grpc}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "rtin.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  {{- if $sharesNode }}
  # A further pod might not fit on the volume's node.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  template:
    metadata:
      labels: {{ toJson $selector }}
    spec:
      {{- include "rtin.pod" . | nindent 6 }}
      {{- include "rtin.placement" .Values.coordinator | nindent 6 }}
      {{- if not .Values.coordinator.affinity }}
      {{- $peers := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $selector) }}
      affinity:
        {{- if $sharesNode }}
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $peers }}]
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $peers }}}]
        {{- end }}
      {{- end }}
      serviceAccountName: {{ $name }}-coordinator
      containers:
        - name: coordinator
          {{- include "rtin.image" (list dict .) | nindent 10 }}
          {{- include "rtin.container" . | nindent 10 }}
          command: [rtinctl, coordinator, "--listen=0.0.0.0:7400", --data=/data]
          env:
            - name: RTIN_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: RTIN_KEY, value: /signer/signer.key}
            - {name: RTIN_TOKENS, value: /tokens}
            - {name: RTIN_TLS_CERT, value: /tls/tls.crt}
            - {name: RTIN_TLS_KEY, value: /tls/tls.key}
            - {name: RTIN_CA, value: /tls/ca.crt}
            - {name: RTIN_SERVER_NAME, value: {{ include "rtin.serverName" . | quote }}}
            {{- include "rtin.storageEnv" . | nindent 12 }}
            {{- include "rtin.monitoringEnv" . | nindent 12 }}
            {{- range .Values.coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: metrics, containerPort: 7401}
          {{- include "rtin.probes" . | nindent 10 }}
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts:
            {{- include "rtin.storageMounts" . | nindent 12 }}
            {{- range list "tls" "tokens" "signer" }}
            - {name: {{ . }}, mountPath: /{{ . }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "rtin.storageVolumes" . | nindent 8 }}
        {{- range list "tls" "tokens" "signer" }}
        - name: {{ . }}
          secret: {secretName: {{ include "rtin.secret" (list . $) }}, defaultMode: 0440}
        {{- end }}
{{- /* Coordinators that share a node leave it together, which a budget would block. */}}
{{- if not $sharesNode }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "rtin.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
