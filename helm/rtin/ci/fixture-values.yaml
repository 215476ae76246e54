# Needs only the image that image.repository and image.tag name, which must have etcd in it. Replies are scripted.
coordinator:
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}
etcd:
  image:
    repository: ""
  resources:
    requests: {cpu: 10m, memory: 64Mi}
pools:
  cpu:
    enabled: false
  fixture:
    replicas: 2
    drainSeconds: 5
    model:
      id: scripted
      runtime: {kind: fixture, slots: 2, delay_ms: 200}
