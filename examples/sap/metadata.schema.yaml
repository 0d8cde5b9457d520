type: object
required: [fields]
properties:
  fields:
    type: array
    items: { type: string }
