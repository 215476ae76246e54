# As they stand, these give one coordinator, one etcd, and one CPU worker with a small model. See docs/kubernetes.md.

image:
  repository: rtinctl
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

coordinator:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}  # with none, replicas spread over nodes where the storage allows
  priorityClassName: ""
  env: []
  serviceAccountAnnotations: {}  # such as a cloud role for the bucket

service:
  type: ClusterIP
  port: 7400
  annotations: {}

# Where the ledger is kept. Uninstalling leaves it.
storage:
  volume:
    existingClaim: ""
    storageClass: ""
    size: 5Gi
    accessMode: ReadWriteOnce  # this keeps all coordinators on one node
  s3:
    url: ""  # s3://BUCKET/PREFIX, in place of the volume
    endpoint: ""
    region: ""
    existingSecret: ""  # with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
  # Restores a lost etcd from the ledger during this upgrade. It needs coordinator.replicas=0.
  rebuildEtcd: false

etcd:
  replicas: 1  # 1, 3 or 5, and fixed once installed
  image:
    repository: registry.k8s.io/etcd  # "" for the main image, if that has etcd in it
    tag: 3.5.21-0
  storageClass: ""
  size: 1Gi
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  external:
    endpoints: []  # with any, no etcd is installed
    prefix: ""  # /rtin/NAMESPACE/RELEASE
    tlsSecret: ""  # with ca.crt
    clientCertificate: false  # whether it also has tls.crt and tls.key
    authSecret: ""  # with username and password
    compact: false  # true if that etcd does not compact itself, and nobody else needs its history

# Names of existing Secrets. Each that is left empty is made once, in the cluster, and outlives the release.
secrets:
  tls: ""  # ca.crt, tls.crt and tls.key
  tokens: ""  # worker.token, submitter.token and reader.token
  signer: ""  # signer.key and signer.pub
  etcdTls: ""  # ca.crt, tls.crt and tls.key, for the bundled etcd
tls:
  serverName: ""  # a name in an existing certificate, if it lacks the Service's
  extraHosts: []  # for the certificate that is made

# Any number of pools, by name. Each takes the keys of poolDefaults.
pools:
  cpu:
    model:
      id: HuggingFaceTB/SmolLM2-135M-Instruct
    resources:
      requests: {cpu: "1", memory: 2Gi}

poolDefaults:
  enabled: true
  replicas: 1
  image: {}  # any of the main image's keys
  model: {}  # a study's [model], with its runtime
  models: {}  # its [models.NAME]
  gpus: 0  # for each worker
  gpuResource: nvidia.com/gpu
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  resources: {}
  modelCache:
    existingClaim: ""  # with none, each pod downloads for itself
    readOnly: false  # it is then never downloaded into
  shmSize: 64Mi
  hubTokenSecret: ""  # with HF_TOKEN
  allowPrograms: false  # studies' own programs, in the sandbox; anyone who can submit can then run code there
  drainSeconds: 60  # for rows in flight, when a pod is stopped
  loadSeconds: 3600  # how long a rollout waits for the model
  env: []
  volumes: []
  volumeMounts: []
  autoscaling:  # needs KEDA, and Prometheus with the ServiceMonitor
    enabled: false
    minReplicas: 0
    maxReplicas: 4
    rowsPerWorker: 200
    cooldownSeconds: 300

monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
  prometheusUrl: ""  # for autoscaling
  otlp:
    endpoint: ""
    protocol: http/protobuf
    headersSecret: ""  # with OTEL_EXPORTER_OTLP_HEADERS
  logFormat: json

networkPolicy:
  enabled: true
  clients: []  # peers that may reach the coordinators, besides this release's pods; with none, any may
  scrapers: []  # peers that may read metrics; with none, any may

# null where the platform assigns one, as OpenShift does.
runAsUser: 65532

test:
  pool: ""  # the pool that `helm test` uses; the first by name
