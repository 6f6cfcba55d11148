heat_template_version: 2021-04-16
description: Writes a greeting, with a random ticket in it, to a file in a new directory.

parameters:
  name:
    type: string
    description: Whom to greet.
    default: world

resources:
  ticket:
    type: OS::Heat::RandomString
    properties:
      length: 8

  folder:
    type: Stoker::Local::Directory
    properties:
      path: hello  # A relative path is in a folder that Stoker keeps for this stack.

  greeting:
    type: Stoker::Local::File
    properties:
      path: {list_join: [/, [{get_attr: [folder, path]}, greeting.txt]]}
      content:
        str_replace:
          template: "Hello, $name! Your ticket is $ticket.\n"
          params:
            $name: {get_param: name}
            $ticket: {get_attr: [ticket, value]}

outputs:
  file:
    description: Where the greeting is.
    value: {get_attr: [greeting, path]}
