schema: armada/Chart/v2
metadata:
  name: front
  layeringDefinition:
    layer: site
    parentSelector: {component: page}
    actions:
      - {method: merge, path: .}
data:
  release: front
  values:
    replicas: 1
