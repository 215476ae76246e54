# Three coordinators and three etcd members, with the ledger in a bucket. Set the bucket, and make the Secret first:
#   kubectl create secret generic rtin-s3 --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
coordinator:
  replicas: 3
etcd:
  replicas: 3
storage:
  s3:
    url: s3://my-bucket/rtin
    region: us-east-1
    existingSecret: rtin-s3
