# Two workers, each with vLLM on one GPU. The image is deploy/Dockerfile with BASE=vllm/vllm-openai:v0.36.0.
pools:
  cpu:
    enabled: false
  vllm:
    replicas: 2
    image:
      repository: rtinctl-vllm
    gpus: 1
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    resources:
      requests: {cpu: "4", memory: 32Gi}
    shmSize: 8Gi
    drainSeconds: 120
    model:
      id: Qwen/Qwen3-8B
      context_tokens: 32768
      runtime:
        kind: vllm
        slots: 32
        reasoning_parser: qwen3
