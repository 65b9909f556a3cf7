heat_template_version: wallaby
description: A Mesos cluster. Each server is a stack of its own, made from the output `masters` or `workers`.

parameters:
  cluster_name: {type: string}
  ssh_key_name: {type: string}
  ssh_authorized_key: {type: string, default: '', description: Kept for the servers of a user who lacks that keypair.}
  server_image: {type: string}
  master_flavor: {type: string, default: m1.small}
  slave_flavor: {type: string, default: m1.small}
  docker_volume_size: {type: number, default: 0}
  number_of_masters: {type: number}
  masters_to_remove: {type: comma_delimited_list, default: []}
  number_of_slaves: {type: number}
  slaves_to_remove: {type: comma_delimited_list, default: []}
  external_network: {type: string}
  fixed_network: {type: string, default: ''}
  fixed_subnet: {type: string, default: ''}
  fixed_network_cidr: {type: string, default: 10.0.0.0/24}
  dns_nameserver: {type: comma_delimited_list, default: []}
  floating_ip_enabled: {type: boolean}
  master_lb_enabled: {type: boolean}
  master_lb_floating_ip_enabled: {type: boolean}
  balancer_provider: {type: string, default: ''}
  api_port: {type: number, default: 5050}

resources:
  cluster:
    type: cluster.yaml
    properties:
      cluster_name: {get_param: cluster_name}
      external_network: {get_param: external_network}
      fixed_network: {get_param: fixed_network}
      fixed_subnet: {get_param: fixed_subnet}
      fixed_network_cidr: {get_param: fixed_network_cidr}
      dns_nameserver: {get_param: dns_nameserver}
      floating_ip_enabled: {get_param: floating_ip_enabled}
      master_lb_enabled: {get_param: master_lb_enabled}
      master_lb_floating_ip_enabled: {get_param: master_lb_floating_ip_enabled}
      balancer_provider: {get_param: balancer_provider}
      api_port: {get_param: api_port}
      number_of_masters: {get_param: number_of_masters}
      masters_to_remove: {get_param: masters_to_remove}
      number_of_workers: {get_param: number_of_slaves}
      workers_to_remove: {get_param: slaves_to_remove}
      published_ports: ['31000', '32000']

outputs:
  mesos_master: {value: {get_attr: [cluster, api_address]}}
  mesos_masters: {value: {get_attr: [cluster, masters_external]}}
  mesos_slaves: {value: {get_attr: [cluster, workers_external]}}
  shared: {value: {get_attr: [cluster, shared]}}
  masters:
    value:
      places: {get_attr: [cluster, master_places]}
      server:
        server_image: {get_param: server_image}
        server_flavor: {get_param: master_flavor}
        ssh_key_name: {get_param: ssh_key_name}
        docker_volume_size: {get_param: docker_volume_size}
        pool: {get_attr: [cluster, shared, pool]}
        subnet: {get_attr: [cluster, shared, subnet]}
        api_port: {get_param: api_port}
  workers:
    value:
      places: {get_attr: [cluster, worker_places]}
      server:
        server_image: {get_param: server_image}
        server_flavor: {get_param: slave_flavor}
        ssh_key_name: {get_param: ssh_key_name}
        docker_volume_size: {get_param: docker_volume_size}
