heat_template_version: wallaby
description: The places of a node group that was added to a cluster.

parameters:
  number_of_nodes: {type: number}
  nodes_to_remove: {type: comma_delimited_list, default: []}
  server_image: {type: string}
  server_flavor: {type: string}
  ssh_key_name: {type: string}
  docker_volume_size: {type: number, default: 0}
  # These are the cluster's `worker_place`.
  network: {type: string}
  subnet: {type: string}
  external_network: {type: string}
  floating_ip_enabled: {type: boolean}
  security_groups: {type: comma_delimited_list}
  other_addresses: {type: comma_delimited_list}

resources:
  nodes:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: number_of_nodes}
      removal_policies: [{resource_list: {get_param: nodes_to_remove}}]
      removal_policies_mode: update
      resource_def:
        type: place.yaml
        properties:
          network: {get_param: network}
          subnet: {get_param: subnet}
          external_network: {get_param: external_network}
          floating_ip_enabled: {get_param: floating_ip_enabled}
          security_groups: {get_param: security_groups}
          other_addresses: {get_param: other_addresses}

outputs:
  nodes_external: {value: {get_attr: [nodes, external_address]}}
  workers:
    value:
      places: {get_attr: [nodes, place]}
      server:
        server_image: {get_param: server_image}
        server_flavor: {get_param: server_flavor}
        ssh_key_name: {get_param: ssh_key_name}
        docker_volume_size: {get_param: docker_volume_size}
