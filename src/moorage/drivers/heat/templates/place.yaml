heat_template_version: wallaby
description: >
  Where a server will be: its port and its floating IP. They come first, since a node's certificates name its addresses.

parameters:
  network: {type: string}
  subnet: {type: string}
  external_network: {type: string}
  floating_ip_enabled: {type: boolean}
  security_groups: {type: comma_delimited_list}
  other_addresses: {type: comma_delimited_list}

conditions:
  public: {get_param: floating_ip_enabled}

resources:
  port:
    type: OS::Neutron::Port
    properties:
      network: {get_param: network}
      fixed_ips: [{subnet: {get_param: subnet}}]
      security_groups: {get_param: security_groups}
      allowed_address_pairs:
        repeat:
          for_each: {ADDRESS: {get_param: other_addresses}}
          template: {ip_address: ADDRESS}

  floating_ip:
    type: OS::Neutron::FloatingIP
    condition: public
    properties:
      floating_network: {get_param: external_network}
      port_id: {get_resource: port}

outputs:
  address:
    # On a dual-stack network, an IPv6 address may come first.
    value: &address
      yaql:
        data: {get_attr: [port, fixed_ips]}
        expression: coalesce($.data, []).where(not (':' in $.ip_address)).select($.ip_address).first(null)
  external_address:
    value: {if: [public, {get_attr: [floating_ip, floating_ip_address]}, *address]}
  place:
    value: {port: {get_resource: port}, address: *address}
