heat_template_version: wallaby
description: A routed network, a group of servers, and a database with a volume and a floating IP.

parameters:
  image: {type: string, default: cirros, constraints: [custom_constraint: glance.image]}
  flavor: {type: string, default: m1.tiny, constraints: [custom_constraint: nova.flavor]}
  external: {type: string, default: public, constraints: [custom_constraint: neutron.network]}
  release: {type: string, default: one}

resources:
  net:
    type: OS::Neutron::Net
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: net}, cidr: 10.0.0.0/24}
  router:
    type: OS::Neutron::Router
    properties:
      external_gateway_info: {network: {get_param: external}}
  interface:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
  firewall:
    type: OS::Neutron::SecurityGroup
    properties:
      rules:
        - {protocol: tcp, port_range_min: 22, port_range_max: 22}

  port:
    type: OS::Neutron::Port
    properties:
      network: {get_resource: net}
      security_groups: [get_resource: firewall]
  spare_port:
    type: OS::Neutron::Port
    properties: {network: {get_resource: net}}
  database:
    type: OS::Nova::Server
    properties:
      name: database
      image: {get_param: image}
      flavor: {get_param: flavor}
      networks: [port: {get_resource: port}]
  volume:
    type: OS::Cinder::Volume
    properties: {size: 1}
  attachment:
    type: OS::Cinder::VolumeAttachment
    properties: {instance_uuid: {get_resource: database}, volume_id: {get_resource: volume}}
  address:
    type: OS::Neutron::FloatingIP
    properties: {floating_network: {get_param: external}, port_id: {get_resource: port}}

  web:
    type: OS::Heat::ResourceGroup
    update_policy:
      rolling_update: {max_batch_size: 1}
    properties:
      count: 2
      resource_def:
        type: OS::Nova::Server
        properties:
          name: web-%index%
          image: {get_param: image}
          flavor: {get_param: flavor}
          networks: [subnet: {get_resource: subnet}]
          security_groups: [get_resource: firewall]
          user_data_format: RAW
          user_data: {get_param: release}

outputs:
  address: {value: {get_attr: [address, floating_ip_address]}}
  web: {value: {get_attr: [web, first_address]}}
