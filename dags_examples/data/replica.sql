-- Makes primary.db and replica.db for check_replica.py. They agree on 2 March and differ on 3 March.
ATTACH 'primary.db' AS p;
ATTACH 'replica.db' AS r;
CREATE TABLE p.orders (order_id integer PRIMARY KEY, customer_id integer, ordered date, amount decimal(8,2));
CREATE TABLE r.orders (order_id integer PRIMARY KEY, customer_id integer, ordered date, amount decimal(8,2));
INSERT INTO p.orders VALUES
    (1001, 1, '2026-03-02', 19.90),
    (1002, 2, '2026-03-02', 240.00),
    (1003, 3, '2026-03-03', 7.25),
    (1004, 1, '2026-03-03', 64.10),
    (1005, 2, '2026-03-03', 12.00);
INSERT INTO r.orders SELECT * FROM p.orders WHERE order_id <> 1005;
UPDATE r.orders SET amount = 46.10 WHERE order_id = 1004;
