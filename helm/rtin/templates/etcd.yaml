{{- if not .Values.etcd.external.endpoints }}
{{- $name := printf "%s-etcd" (include "rtin.name" .) }}
{{- $selector := merge (include "rtin.selector" . | fromYaml) (dict "app.kubernetes.io/component" "etcd") }}
{{- $own := printf "$(MEMBER).%s.%s.svc" $name .Release.Namespace }}
{{- $members := list }}
{{- range splitList "," (include "rtin.etcdHosts" .) }}
{{- $members = append $members (printf "%s=https://%s:2380" (splitList "." . | first) .) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $selector }}
  ports:
    - {name: tls-client, port: 2379}
    - {name: tls-peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.etcd.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $selector }}
    spec:
      {{- include "rtin.pod" . | nindent 6 }}
      {{- include "rtin.placement" .Values.etcd | nindent 6 }}
      automountServiceAccountToken: false
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ toJson $selector }}}}
      containers:
        - name: etcd
          {{- include "rtin.image" (list (ternary dict .Values.etcd.image (empty .Values.etcd.image.repository)) .) | nindent 10 }}
          {{- include "rtin.container" . | nindent 10 }}
          command:
            - etcd
            - --name=$(MEMBER)
            - --data-dir=/etcd/data
            - --logger=zap
            - --initial-cluster={{ join "," $members }}
            - --initial-advertise-peer-urls=https://{{ $own }}:2380
            - --advertise-client-urls=https://{{ $own }}:2379
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --auto-compaction-mode=revision
            - --auto-compaction-retention=1000
            # Its authority signs one certificate, which only coordinators and members are given.
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/tls/ca.crt
            - --{{ . }}cert-file=/tls/tls.crt
            - --{{ . }}key-file=/tls/tls.key
            {{- end }}
          env:
            - name: MEMBER
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: health, containerPort: 2381}
          readinessProbe:
            httpGet: {path: /health, port: health}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - {name: data, mountPath: /etcd}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ include "rtin.etcdSecret" . }}, defaultMode: 0440}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.etcd.size }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "rtin.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
