requires_ansible: ">=2.15"
action_groups:
  moorage:
    - cluster
    - cluster_template
    - nodegroup
