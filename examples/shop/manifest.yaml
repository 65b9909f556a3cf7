# Two releases of one chart. The front is installed once the stock service is ready, and its test then calls both.
schema: armada/Manifest/v2
metadata: {name: shop}
data:
  release_prefix: shop
  chart_groups: [services]
---
schema: armada/ChartGroup/v2
metadata: {name: services}
data:
  sequenced: true
  chart_group: [stock, front]
---
schema: armada/Chart/v2
metadata: {name: stock}
data:
  release: stock
  namespace: shop
  source: {type: local, location: charts, subpath: page}
  wait: {timeout: 120}
  values:
    text: 12 anchors in stock
---
schema: armada/Chart/v2
metadata: {name: front}
data:
  release: front
  namespace: shop
  source: {type: local, location: charts, subpath: page}
  wait: {timeout: 120}
  values:
    text: Welcome aboard
    replicas: 2
    needs: [shop-stock]
