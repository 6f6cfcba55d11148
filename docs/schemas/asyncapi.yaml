asyncapi: 3.0.0
info:
  title: Stoker's events
  version: 1.0.0
  description: >
    Everything that happens to stacks, as CloudEvents. Each event arrives at least once, and the events
    of one root stack first arrive in order. So do the audit records of one project. Stoker's other topics are private.
  license: {name: Apache-2.0}
defaultContentType: application/cloudevents+json

servers:
  compose:
    host: 127.0.0.1:9092
    protocol: kafka
    description: The broker of docker-compose.yml.

channels:
  events:
    address: "{prefix}.events"
    parameters:
      prefix: {description: The setting STOKER_TOPIC_PREFIX., default: stoker}
    messages:
      event: {$ref: "#/components/messages/event"}
      driftEvent: {$ref: "#/components/messages/driftEvent"}
  audit:
    address: "{prefix}.audit.v1"
    parameters:
      prefix: {description: The setting STOKER_TOPIC_PREFIX., default: stoker}
    messages:
      auditRecord: {$ref: "#/components/messages/auditRecord"}

operations:
  publishEvents:
    action: send
    channel: {$ref: "#/channels/events"}
    messages: [{$ref: "#/channels/events/messages/event"}, {$ref: "#/channels/events/messages/driftEvent"}]
  publishAuditRecords:
    action: send
    channel: {$ref: "#/channels/audit"}
    messages: [{$ref: "#/channels/audit/messages/auditRecord"}]

components:
  messages:
    event:
      title: A transition of a stack or resource, a signal, a scaling decision, or a lost executor
      headers:
        type: object
        required: [content-type]
        properties:
          content-type: {const: application/cloudevents+json}
      payload: {$ref: event.v1.json}
      bindings:
        kafka:
          key: {type: string, format: uuid, description: The root stack's id.}
    driftEvent:
      title: A change in a resource's drift, or a step of its automatic repair
      headers:
        type: object
        required: [content-type]
        properties:
          content-type: {const: application/cloudevents+json}
      payload: {$ref: drift-event.v1.json}
      bindings:
        kafka:
          key: {type: string, format: uuid, description: The root stack's id.}
    auditRecord:
      title: A change or an export that was accepted or refused, with who asked and from where
      headers:
        type: object
        required: [content-type]
        properties:
          content-type: {const: application/cloudevents+json}
      payload: {$ref: audit.v1.json}
      bindings:
        kafka:
          key: {type: string, description: The project.}
