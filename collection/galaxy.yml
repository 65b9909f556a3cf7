namespace: moorage
name: cloud
version: 0.1.0
readme: README.md
authors:
  - The Moorage developers
description: Clusters, templates and node groups on Moorage, changed in place and properly waited for
license:
  - Apache-2.0
tags:
  - cloud
  - kubernetes
  - openstack
