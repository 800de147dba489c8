apiVersion: v3.2.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
- name: orders
  properties:
  - {name: order_id, logicalType: integer, primaryKey: true}
  - {name: customer_id, logicalType: integer, required: true}
  - {name: ordered, logicalType: date, required: true}
  - {name: amount, logicalType: number, physicalType: "decimal(8,2)", required: true}
