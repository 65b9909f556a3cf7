# What every site has. A site takes this chart as a parent, and gives the passphrase.
schema: armada/Chart/v2
metadata:
  name: page
  labels: {component: page}
  layeringDefinition: {layer: global, abstract: true}
  substitutions:
    - src: {schema: deckhand/Passphrase/v1, name: word, path: .}
      dest: {path: .values.text, pattern: WORD}
data:
  namespace: lab
  source: {type: local, location: ../../shop/charts, subpath: page}
  wait: {timeout: 120}
  values:
    replicas: 3
    text: The word is WORD
---
schema: armada/ChartGroup/v2
metadata: {name: services}
data:
  chart_group: [front]
---
schema: armada/Manifest/v2
metadata: {name: lab}
data:
  release_prefix: lab
  chart_groups: [services]
