# yaml-language-server: $schema=../docs/cluster.schema.json
name: team
node_count: 1
labels:
  kubelet_options: --max-pods=60
ports:
  - {host: 18080, node: 30080}
mounts:
  - {host: shop, node: /mnt/shop, read_only: true}
manifest: shop/manifest.yaml
