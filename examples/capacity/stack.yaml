heat_template_version: 2021-04-16
description: Three machines in a small rack. A new image replaces them one at a time, if there is room.

parameters:
  image: {type: string, default: v1}
  room:
    type: number
    description: How many machines the rack holds.
    default: 4
  cleanup:
    type: string
    description: When a replaced machine is deleted. Room is needed for 6, 6, 4 or 3.
    default: eager
    constraints:
      - allowed_values: [deferred, background, eager, delete_first]

resources:
  rack:
    type: Stoker::Local::Directory
    properties: {path: rack}

  machines:
    type: OS::Heat::ResourceGroup
    update_policy:
      cleanup: {get_param: cleanup}
      rolling_update: {max_batch_size: 1}
    properties:
      count: 3
      resource_def:
        type: Stoker::Local::Command
        properties:
          directory: {get_attr: [rack, path]}
          create: [python3, -c, {get_file: rack.py}]
          delete: [python3, -c, {get_file: rack.py}]
          environment:
            IMAGE: {get_param: image}
            ROOM: {get_param: room}

outputs:
  rack:
    description: The directory with one file for each machine.
    value: {get_attr: [rack, path]}
