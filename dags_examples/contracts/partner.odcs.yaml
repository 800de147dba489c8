apiVersion: v3.1.0
kind: DataContract
id: partner-orders
version: 1.0.0
status: active
schema:
  - name: orders
    quality:
      - {metric: rowCount, mustBeBetween: [2, 50000]}
      - name: typical amount
        type: sql
        query: SELECT round(avg(amount)) FROM orders
        mustBeLessThan: 80
        severity: warning
      - {name: anomalies, type: custom, engine: soda, implementation: anomaly detection for row_count}
    properties:
      - {name: order_id, logicalType: integer, primaryKey: true}
      - name: customer_id
        logicalType: integer
        quality:
          - {metric: nullValues, mustBeLessThan: 2, unit: percent}
      - {name: ordered, logicalType: date}
      - {name: amount, logicalType: number, physicalType: "decimal(8,2)"}
slaProperties:
  - {property: latency, value: 1, unit: d, element: orders.ordered}
