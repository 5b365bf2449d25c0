self-hosted-runner:
  labels: [pillion-gate]
