heat_template_version: wallaby
description: >
  One node. This stack is made once and never updated, so nothing that happens to the cluster can replace or rebuild it.
  It is complete when the node says that its programs run.

parameters:
  name: {type: string}
  port: {type: string}
  address: {type: string}
  server_image: {type: string}
  server_flavor: {type: string}
  ssh_key_name: {type: string, default: ''}
  availability_zone: {type: string, default: ''}
  volume_zone: {type: string, default: '', description: 'The same, where Cinder has it too.'}
  server_group: {type: string, default: ''}
  boot_volume_size: {type: number, default: 0}
  boot_volume_type: {type: string, default: ''}
  docker_volume_size: {type: number, default: 0}
  boot_timeout: {type: number, description: In seconds.}
  user_data: {type: string, hidden: true}
  pool: {type: string, default: '', description: For a master behind the load balancer.}
  subnet: {type: string, default: ''}
  api_port: {type: number, default: 0}

conditions:
  has_key: {not: {equals: [{get_param: ssh_key_name}, '']}}
  has_zone: {not: {equals: [{get_param: availability_zone}, '']}}
  has_volume: {not: {equals: [{get_param: docker_volume_size}, 0]}}
  has_volume_zone: {not: {equals: [{get_param: volume_zone}, '']}}
  has_group: {not: {equals: [{get_param: server_group}, '']}}
  has_boot_volume: {not: {equals: [{get_param: boot_volume_size}, 0]}}
  has_boot_type: {not: {equals: [{get_param: boot_volume_type}, '']}}
  has_any_volume: {or: [has_volume, has_boot_volume]}
  boots_image: {not: has_boot_volume}
  balanced: {not: {equals: [{get_param: pool}, '']}}

resources:
  # It gets three signals: the node asks for its keys, Moorage answers, and the node reports.
  handle:
    type: OS::Heat::WaitConditionHandle
    # The node logs in for each, since a token could expire while it boots.
    properties: {signal_transport: HEAT_SIGNAL}

  volume:
    type: OS::Cinder::Volume
    condition: has_volume
    properties:
      name: {get_param: name}
      size: {get_param: docker_volume_size}
      availability_zone: {if: [has_volume_zone, {get_param: volume_zone}]}

  boot_volume:
    type: OS::Cinder::Volume
    condition: has_boot_volume
    properties:
      name: {get_param: name}
      image: {get_param: server_image}
      size: {get_param: boot_volume_size}
      volume_type: {if: [has_boot_type, {get_param: boot_volume_type}]}
      availability_zone: {if: [has_volume_zone, {get_param: volume_zone}]}

  server:
    type: OS::Nova::Server
    properties:
      name: {get_param: name}
      image: {if: [boots_image, {get_param: server_image}]}
      flavor: {get_param: server_flavor}
      key_name: {if: [has_key, {get_param: ssh_key_name}]}
      availability_zone: {if: [has_zone, {get_param: availability_zone}]}
      networks: [{port: {get_param: port}}]
      scheduler_hints: {if: [has_group, {group: {get_param: server_group}}]}
      block_device_mapping_v2:
        if:
          - has_any_volume
          - - {if: [has_boot_volume, {volume_id: {get_resource: boot_volume}, boot_index: 0}]}
            - {if: [has_volume, {volume_id: {get_resource: volume}, boot_index: -1}]}
      user_data_format: RAW
      user_data:
        str_replace:
          template: {get_param: user_data}
          params:
            # As one word that is safe in JSON, and in a data URL.
            '@SIGNAL@':
              str_replace:
                template: {list_join: ['', [{get_attr: [handle, signal]}]]}  # It is null as Heat validates.
                params: {'=': '=3D', '"': '=22', ' ': '=20', '%': '=25', '#': '=23', '^': '=5E', '{': '=7B', '}': '=7D', '\': '=5C'}
            '@VOLUME_ID@': {if: [has_volume, {get_resource: volume}, '']}

  member:
    type: OS::Octavia::PoolMember
    condition: balanced
    depends_on: server
    properties:
      pool: {get_param: pool}
      subnet: {get_param: subnet}
      address: {get_param: address}
      protocol_port: {get_param: api_port}

  answer:
    type: OS::Heat::WaitCondition
    depends_on: server
    properties:
      handle: {get_resource: handle}
      count: 2
      timeout: {get_param: boot_timeout}

  # A deployment is the one thing of its stack that the node may read. Only the node can decrypt the answer.
  for_the_node:
    type: OS::Heat::SoftwareConfig
    properties:
      config: {list_join: [' ', [{get_attr: [answer, data]}, {list_join: [':', [server, {get_resource: server}]]}]]}

  delivery:
    type: OS::Heat::SoftwareDeployment
    properties: {server: node, config: {get_resource: for_the_node}, signal_transport: NO_SIGNAL}

  boot:
    type: OS::Heat::WaitCondition
    depends_on: delivery
    properties:
      handle: {get_resource: handle}
      count: 3
      timeout: {get_param: boot_timeout}

outputs:
  server_id: {value: {get_resource: server}}
