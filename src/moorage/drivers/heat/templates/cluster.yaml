heat_template_version: wallaby
description: >
  What every cluster type shares: the network, the security groups, the API's address,
  and a place for each master and each default worker.

parameters:
  cluster_name: {type: string}
  external_network: {type: string}
  fixed_network: {type: string}
  fixed_subnet: {type: string}
  fixed_network_cidr: {type: string}
  dns_nameserver: {type: comma_delimited_list}
  floating_ip_enabled: {type: boolean}
  master_lb_enabled: {type: boolean}
  master_lb_floating_ip_enabled: {type: boolean}
  balancer_provider: {type: string, default: ''}
  api_port: {type: number}
  api_health_path:
    type: string
    default: ''
    description: What the load balancer asks over HTTPS. Without it, it only connects.
  routed_ranges:
    type: comma_delimited_list
    default: []
    description: Addresses that nodes send from and receive for, besides their own.
  published_ports:
    type: comma_delimited_list
    description: The first and last of the ports on which workloads can be reached from outside.
  managed_ports:
    type: comma_delimited_list
    default: []
    description: Ports on which Moorage calls every node.
  number_of_masters: {type: number}
  masters_to_remove: {type: comma_delimited_list}
  number_of_workers: {type: number}
  workers_to_remove: {type: comma_delimited_list}

conditions:
  own_network: {equals: [{get_param: fixed_network}, '']}
  named_subnet: {not: {equals: [{get_param: fixed_subnet}, '']}}
  balanced: {get_param: master_lb_enabled}
  public_api: {get_param: master_lb_floating_ip_enabled}
  named_provider: {not: {equals: [{get_param: balancer_provider}, '']}}
  # It has one algorithm, and its monitors only connect.
  ovn: {equals: [{get_param: balancer_provider}, ovn]}
  asks_health: {and: [{not: ovn}, {not: {equals: [{get_param: api_health_path}, '']}}]}

resources:
  network:
    type: OS::Neutron::Net
    condition: own_network
    properties:
      name: {get_param: cluster_name}

  subnet:
    type: OS::Neutron::Subnet
    condition: own_network
    properties:
      network: {get_resource: network}
      cidr: {get_param: fixed_network_cidr}
      dns_nameservers: {get_param: dns_nameserver}

  router:
    type: OS::Neutron::Router
    condition: own_network
    properties:
      name: {get_param: cluster_name}
      external_gateway_info: {network: {get_param: external_network}}

  router_interface:
    type: OS::Neutron::RouterInterface
    condition: own_network
    properties:
      router: {get_resource: router}
      subnet: {get_resource: subnet}

  node_rules:
    type: OS::Neutron::SecurityGroup
    properties:
      rules:
        list_concat:
          - - {remote_mode: remote_group_id}
            - {protocol: icmp}
            - {protocol: tcp, port_range_min: 22, port_range_max: 22}
          - repeat:
              for_each: {PROTOCOL: [tcp, udp]}
              template:
                protocol: PROTOCOL
                port_range_min: {get_param: [published_ports, 0]}
                port_range_max: {get_param: [published_ports, 1]}
          - repeat:
              for_each: {PORT: {get_param: managed_ports}}
              template: {protocol: tcp, port_range_min: PORT, port_range_max: PORT}
          - repeat:
              for_each: {RANGE: {get_param: routed_ranges}}
              template: {remote_ip_prefix: RANGE}

  master_rules:
    type: OS::Neutron::SecurityGroup
    properties:
      rules:
        - {protocol: tcp, port_range_min: {get_param: api_port}, port_range_max: {get_param: api_port}}

  # No server is ever attached to this. Without a load balancer, its address is the API's, and a master answers on it:
  # so that address outlives the master. It also tells which subnet a network has.
  anchor:
    type: OS::Neutron::Port
    depends_on: router_interface
    properties:
      network: {if: [own_network, {get_resource: network}, {get_param: fixed_network}]}
      fixed_ips: {if: [named_subnet, [{subnet: {get_param: fixed_subnet}}]]}
      security_groups: [{get_resource: node_rules}, {get_resource: master_rules}]

  # On a dual-stack network, an IPv6 address may come first.
  ipv4:
    type: OS::Heat::Value
    properties:
      value:
        yaql:
          data: {get_attr: [anchor, fixed_ips]}
          expression: coalesce($.data, []).where(not (':' in $.ip_address)).first(null)

  balancer:
    type: OS::Octavia::LoadBalancer
    condition: balanced
    properties:
      name: {get_param: cluster_name}
      provider: {if: [named_provider, {get_param: balancer_provider}]}
      vip_subnet: {get_attr: [ipv4, value, subnet_id]}

  listener:
    type: OS::Octavia::Listener
    condition: balanced
    properties:
      loadbalancer: {get_resource: balancer}
      protocol: TCP
      protocol_port: {get_param: api_port}

  pool:
    type: OS::Octavia::Pool
    condition: balanced
    properties:
      listener: {get_resource: listener}
      protocol: TCP
      lb_algorithm: {if: [ovn, SOURCE_IP_PORT, ROUND_ROBIN]}

  monitor:
    type: OS::Octavia::HealthMonitor
    condition: balanced
    properties:
      pool: {get_resource: pool}
      type: {if: [asks_health, HTTPS, TCP]}
      url_path: {if: [asks_health, {get_param: api_health_path}]}
      delay: 5
      timeout: 4
      max_retries: 2

  api_floating_ip:
    type: OS::Neutron::FloatingIP
    condition: public_api
    properties:
      floating_network: {get_param: external_network}
      port_id: {if: [balanced, {get_attr: [balancer, vip_port_id]}, {get_resource: anchor}]}

  masters:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: number_of_masters}
      removal_policies: [{resource_list: {get_param: masters_to_remove}}]
      removal_policies_mode: update
      resource_def:
        type: place.yaml
        properties:
          network: &network {get_attr: [anchor, network_id]}
          subnet: &subnet {get_attr: [ipv4, value, subnet_id]}
          external_network: {get_param: external_network}
          floating_ip_enabled: {get_param: floating_ip_enabled}
          security_groups: [{get_resource: node_rules}, {get_resource: master_rules}]
          other_addresses:
            list_concat:
              - {get_param: routed_ranges}
              - {if: [balanced, [], [{get_attr: [ipv4, value, ip_address]}]]}

  workers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: number_of_workers}
      removal_policies: [{resource_list: {get_param: workers_to_remove}}]
      removal_policies_mode: update
      resource_def:
        type: place.yaml
        properties: &worker_place
          network: *network
          subnet: *subnet
          external_network: {get_param: external_network}
          floating_ip_enabled: {get_param: floating_ip_enabled}
          security_groups: [{get_resource: node_rules}]
          other_addresses: {get_param: routed_ranges}

outputs:
  api_address:
    value:
      if:
        - public_api
        - {get_attr: [api_floating_ip, floating_ip_address]}
        - &inner {if: [balanced, {get_attr: [balancer, vip_address]}, {get_attr: [ipv4, value, ip_address]}]}
  shared:
    value:
      inner_api_address: *inner
      pool: {if: [balanced, {get_resource: pool}, '']}
      subnet: *subnet
      worker_place: *worker_place
  master_places: {value: {get_attr: [masters, place]}}
  masters_external: {value: {get_attr: [masters, external_address]}}
  worker_places: {value: {get_attr: [workers, place]}}
  workers: {value: {get_attr: [workers, address]}}
  workers_external: {value: {get_attr: [workers, external_address]}}
