asyncapi: 2.6.0
info:
  title: Billing Service
  version: 1.0.0
  contact: { name: payments }
servers:
  main: { url: broker.invalid, protocol: smf }
defaultContentType: application/json
channels:
  shop/orders/placed/v2/{region}/{order}:
    parameters:
      region:
        schema: { type: string, enum: [NO, on, "007"] }
        location: $message.header#/region
      order:
        schema: { type: integer, minimum: 1, maxLength: 3.0, multipleOf: 2 }
        location: $message.payload#/id
    publish:
      bindings:
        solace:
          destinations:
            - destinationType: queue
              queue: { name: billing, topicSubscriptions: [shop/orders/>], accessType: nonexclusive }
      message: { $ref: "#/components/messages/Order%20Placed" }
  shop/orders/cancelled/v1/{code}:
    parameters:
      code: { schema: { pattern: "^[A-Z]{2}" } }
    publish:
      bindings:
        solace:
          destinations:
            - destinationType: queue
              queue: { name: billing, topicSubscriptions: [shop/orders/>, shop/refunds/>], maxTtl: "60" }
      message:
        x-ep-application-domain-name: Orders
        oneOf:
          - { payload: { type: string }, x-ep-application-domain-name: Orders }
          - payload: { $ref: "#/components/schemas/Item" }
  shop/invoices/sent/v1:
    subscribe:
      traits:
        - bindings: { solace: { priority: 200, timeToLive: 5000 } }
      message:
        name: InvoiceSent
        x-ep-application-domain-name: Invoices
        schemaFormat: application/vnd.apache.avro;version=1.9.0
        payload: { type: record, name: Invoice, fields: [{ name: id, type: long }] }
components:
  messages:
    Order Placed:
      x-ep-event-version: 2.1.0
      x-ep-event-state-name: DEPRECATED
      x-ep-application-domain-name: Orders
      payload:
        type: object
        properties:
          items: { type: array, items: { $ref: "#/components/schemas/Item" } }
  schemas:
    Item:
      type: object
      required: [sku]
      properties:
        sku: { type: string }
        parts: { type: array, items: { $ref: "#/components/schemas/Item" } }
