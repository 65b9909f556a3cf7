schema: armada/Manifest/v2
metadata: {name: moorage}
data:
  release_prefix: moorage
  chart_groups: [moorage]
---
schema: armada/ChartGroup/v2
metadata: {name: moorage}
data:
  chart_group: [moorage]
---
schema: armada/Chart/v2
metadata: {name: moorage}
data:
  release: server
  namespace: moorage
  source: {type: local, location: chart}
  values:
    image: localhost/moorage:1
