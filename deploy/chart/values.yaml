# Required: an image built from deploy/Containerfile.
image: ""
replicas: 2
# A Secret of yours with the keys database_url, admin_password and encryption.key. Every key, such as a kubeconfig
# or a clouds.yaml, is also a file in /etc/moorage.
secret: moorage
# Any of docs/reference/settings.md. The local driver cannot run in a pod.
settings:
  enabled_drivers: cluster_api
  cluster_api_kubeconfig: /etc/moorage/kubeconfig
  log_format: json
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}
