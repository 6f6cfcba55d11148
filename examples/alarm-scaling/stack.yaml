heat_template_version: wallaby
description: Web servers behind a load balancer. Alarms on their processor load add and remove servers.

parameters:
  image: {type: string, constraints: [custom_constraint: glance.image]}
  flavor: {type: string, constraints: [custom_constraint: nova.flavor]}
  max_size: {type: number, default: 4}
  cooldown: {type: number, default: 600, description: The seconds between two changes of size.}

resources:
  network:
    type: OS::Neutron::Net
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: network}, cidr: 10.0.0.0/24}
  firewall:
    type: OS::Neutron::SecurityGroup
    properties:
      rules:
        - {protocol: tcp, port_range_min: 80, port_range_max: 80, remote_ip_prefix: 10.0.0.0/24}

  balancer:
    type: OS::Octavia::LoadBalancer
    properties: {vip_subnet: {get_resource: subnet}}
  listener:
    type: OS::Octavia::Listener
    properties: {loadbalancer: {get_resource: balancer}, protocol: HTTP, protocol_port: 80}
  pool:
    type: OS::Octavia::Pool
    properties: {listener: {get_resource: listener}, protocol: HTTP, lb_algorithm: ROUND_ROBIN}

  web:
    type: OS::Heat::AutoScalingGroup
    properties:
      min_size: 1
      max_size: {get_param: max_size}
      cooldown: {get_param: cooldown}
      resource:
        type: member.yaml
        properties:
          image: {get_param: image}
          flavor: {get_param: flavor}
          subnet: {get_resource: subnet}
          firewall: {get_resource: firewall}
          pool: {get_resource: pool}
          server_group: {get_param: "OS::stack_id"}
  scale_out:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
  scale_in:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: -1

  # The metric `cpu` counts nanoseconds of processor time. One busy core uses 300 s in a period of 300 s.
  busy:
    type: OS::Aodh::GnocchiAggregationByResourcesAlarm
    properties:
      <<: &load_of_the_group
        resource_type: instance
        metric: cpu
        aggregation_method: rate:mean
        granularity: 300
        evaluation_periods: 1
        query:
          str_replace:
            template: '{"=": {"server_group": "STACK"}}'
            params: {STACK: {get_param: "OS::stack_id"}}
      comparison_operator: gt
      threshold: 240000000000  # 80% of a core
      alarm_actions: [get_attr: [scale_out, alarm_url]]
  idle:
    type: OS::Aodh::GnocchiAggregationByResourcesAlarm
    properties:
      <<: *load_of_the_group
      comparison_operator: lt
      threshold: 60000000000  # 20% of a core
      # Templates for Heat often have this form. It does the same as `alarm_url`.
      alarm_actions: [list_join: ["", [trust+, get_attr: [scale_in, signal_url]]]]

outputs:
  address: {value: {get_attr: [balancer, vip_address]}}
  size: {value: {get_attr: [web, current_size]}}
