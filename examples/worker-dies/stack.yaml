heat_template_version: 2021-04-16
description: A slow job. Kill the executor while it runs; the stack completes, and the job has run once.

parameters:
  seconds:
    type: number
    default: 20

resources:
  workshop:
    type: Stoker::Local::Directory
    properties: {path: workshop, purge: true}

  job:
    type: Stoker::Local::Command
    properties:
      directory: {get_attr: [workshop, path]}
      create: [python3, -c, {get_file: job.py}]
      environment:
        JOB_SECONDS: {get_param: seconds}

outputs:
  starts:
    description: How many times the job was started.
    value: {get_attr: [job, outputs, starts]}
