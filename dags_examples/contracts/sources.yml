sources:
- name: shop
  tables:
  - name: orders
    columns:
    - {name: order_id, data_type: bigint, data_tests: [not_null, unique]}
    - {name: amount, data_type: "numeric(8,2)"}
