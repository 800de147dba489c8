BEGIN TRANSACTION;
CREATE TABLE drift_attachment ( report_id INTEGER NOT NULL, digest VARCHAR(32) NOT NULL, PRIMARY KEY (report_id, digest), FOREIGN KEY(report_id) REFERENCES drift_report (id) );
INSERT INTO "drift_attachment" VALUES(1,'f7f7c6ad319ebb11849adfb7a61ec5ce');
INSERT INTO "drift_attachment" VALUES(1,'2135001a9e9750d82b80ed717bd1612a');
INSERT INTO "drift_attachment" VALUES(1,'5a855ef9064e779b5a69ace3c68f0b17');
CREATE TABLE drift_batch ( alias VARCHAR(32) NOT NULL, scope VARCHAR(32) NOT NULL, PRIMARY KEY (alias) );
INSERT INTO "drift_batch" VALUES('cc06b1a29aea634accaa558ea08b592f','cc06b1a29aea634accaa558ea08b592f');
CREATE TABLE drift_contract ( digest VARCHAR(32) NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, auto_accept VARCHAR(24) NOT NULL, owner TEXT, target TEXT, derivation TEXT, reviewed TEXT, file TEXT, PRIMARY KEY (digest) );
INSERT INTO "drift_contract" VALUES('33f7b61c6e0c31edcc17f36ef635aced','orders',1,'none',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE drift_contract_use ( contract VARCHAR(32) NOT NULL, dag_id VARCHAR(255) NOT NULL, PRIMARY KEY (contract, dag_id), FOREIGN KEY(contract) REFERENCES drift_contract (digest) );
INSERT INTO "drift_contract_use" VALUES('33f7b61c6e0c31edcc17f36ef635aced','orders');
CREATE TABLE drift_contract_version ( contract VARCHAR(32) NOT NULL, version INTEGER NOT NULL, odcs TEXT NOT NULL, file_text TEXT, actor TEXT NOT NULL, created_at DATETIME NOT NULL, effective_from DATETIME NOT NULL, note TEXT, proposal_id INTEGER, PRIMARY KEY (contract, version), FOREIGN KEY(contract) REFERENCES drift_contract (digest) );
INSERT INTO "drift_contract_version" VALUES('33f7b61c6e0c31edcc17f36ef635aced',1,'apiVersion: v3.2.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
- name: orders
  logicalType: object
  properties:
  - name: id
    logicalType: integer
    physicalType: int
  - name: amount
    logicalType: string
    physicalType: string
    logicalTypeOptions:
      pattern: ^[0-9]+$
',NULL,'admin','2024-01-08 09:00:00.000000','2024-01-08 09:00:00.000000',NULL,NULL);
CREATE TABLE drift_document ( digest VARCHAR(32) NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (digest, part) );
INSERT INTO "drift_document" VALUES('5a855ef9064e779b5a69ace3c68f0b17',0,X'785EED54CB6EE3300CFC179E8D6DBA479FFB072DF66204022BD10DB17A18929C2030F2EF256D577D008B057AEE29D080331E72C82C70A65C3845E8EF3BB027B27F0BF4C3021103410F45A080C6651E2B7450D29CADE2293BE109B252A05FC091F598B1AE5A0384E4C8FFDA04FBC755E56113599ACA3F48159F3D95FE497FB4DCA65833DAFAE9B32946C34E1D9ED2243E76BFCD57A158B8F259CC2E50E749A4FAE178EBC0612533A61C5004E3EC7D079503958A61FA824B4B1CD09B80595ADC6A2F27CA22B53D26693850D549BC49ADA6DB7C6EFAC5423263AED7B79AFDCDD458E87DBA180A93168DE80B094BFC7871CA328BC6DCB09C2E02DD1F0E07D1BFC984F6E6A535ACD789CC193DCB43A3F876660FBBD89F0F5A3FD16D51FE273A3AB3A3A877B2AD0947591AD6FD6DABDCC19E9114D53C4BDE36F939C416B554EE97F99EFEE455443535F7630769D28CA5402E89F540860146646FD6E0AD3AB5E8E1D80D40F185A39C93B2F5DD96F22BA2BDBD63EBC209F0FBA0A44021E5ABF11CC4482BAAA74CE83EB09EB190719CC5C39DC39702473D833179F9CFD8FDBF0269BB9535');
INSERT INTO "drift_document" VALUES('f7f7c6ad319ebb11849adfb7a61ec5ce',0,X'785E15CA410AC3201005D0BBFCB58B8EA0865CA594E038DA48C409D15DE9DD9B6E1FEF83A376C18A19B9651824ED7DAB7F19BB9E37344D7156ED589FD04BF235F03290FACE63DEEBE1B970206F4B09CE3B4EB4C46C8548AC238E0BBE3F3B031ECD');
INSERT INTO "drift_document" VALUES('2135001a9e9750d82b80ed717bd1612a',0,X'785EC552CB6AC33010FC15B367132C173B267F50E825F4588291A575B2449682B44E29C1FFDE95933E3EA0509FF639DE99D10D0617CC192DEC38CE5802A5346382DDDBA10413AE18F51125BB8139A139C30E920493EE6DA491A18414E668640242B41893544CF01CB5E1DFB5C49A674195E67471C82873E88FE4F3A6D5AC079D726DF694F72477391DC9E55BD423EAD71BF2AD5289E15D5A7E762E77D1D97C349095353D85D93308031F782503CF5C44ED0BF2C5EBFE8518CB2285C28722A31493F0B41B382CE50FCD7C147F5CB0BF6A479250F0FFCF7615E26FA88A3893F6346212C16F5FEE4974262F027F5B206EFA5E5415E34FE12212C873B9AB21AA3E3C172C4BC71509AA761887AD6AEB71DC366D3318D569ACAD52B66ED4A03B581621A1C9F519024C2426A3DDDD6CC698DDADE459A1FC385B5A6DAA56755D573755FE9E3AB52D214CC4BC4E2E9F3174E6C4');
CREATE TABLE drift_event ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, issue_id INTEGER NOT NULL, action VARCHAR(24) NOT NULL, actor TEXT NOT NULL, happened_at DATETIME NOT NULL, note TEXT, waived_until DATETIME, dag_id VARCHAR(255), report_id INTEGER, FOREIGN KEY(issue_id) REFERENCES drift_issue (id) );
INSERT INTO "drift_event" VALUES(1,1,'opened','orders.gate in monday','2024-01-08 09:00:00.000000',NULL,NULL,'orders',1);
INSERT INTO "drift_event" VALUES(2,2,'opened','orders.gate in monday','2024-01-08 09:00:00.000000',NULL,NULL,'orders',1);
INSERT INTO "drift_event" VALUES(3,1,'waived','admin','2024-01-08 09:00:00.000000','Agreed.','2999-01-01 00:00:00.000000',NULL,NULL);
CREATE TABLE drift_issue ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, identity VARCHAR(32) NOT NULL, scope VARCHAR(32) NOT NULL, state VARCHAR(24) NOT NULL, severity VARCHAR(24) NOT NULL, kind VARCHAR(24) NOT NULL, source VARCHAR(255) NOT NULL, check_name VARCHAR(255) NOT NULL, contract VARCHAR(255), field VARCHAR(255), record_id VARCHAR(255), occurrences INTEGER NOT NULL, first_seen DATETIME NOT NULL, last_seen DATETIME NOT NULL, waived_until DATETIME, closed_at DATETIME, UNIQUE (identity) );
INSERT INTO "drift_issue" VALUES(1,'9c7d788b9d8a4c8b2f1d02fd3f519899','cc06b1a29aea634accaa558ea08b592f','waived','critical','invalid_value','orders','datatype_validation','orders','amount',NULL,1,'2024-01-08 09:00:00.000000','2024-01-08 09:00:00.000000','2999-01-01 00:00:00.000000',NULL);
INSERT INTO "drift_issue" VALUES(2,'594285ce5bf012e9a256d6df847bf509','a32a059c5a2a1588c4a733854de063af','open','low','extra_field','orders','schema_drift','orders','coupon',NULL,1,'2024-01-08 09:00:00.000000','2024-01-08 09:00:00.000000',NULL,NULL);
CREATE TABLE drift_long_name ( abridged VARCHAR(255) NOT NULL, name TEXT NOT NULL, PRIMARY KEY (abridged) );
CREATE TABLE drift_occurrence ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, issue_id INTEGER, report_id INTEGER NOT NULL, status VARCHAR(24) NOT NULL, faults TEXT NOT NULL, findings TEXT NOT NULL, FOREIGN KEY(issue_id) REFERENCES drift_issue (id), FOREIGN KEY(report_id) REFERENCES drift_report (id) );
INSERT INTO "drift_occurrence" VALUES(1,1,1,'standing','["180e7a4e0830045bc322311bda9d7e82"]','{"0":{"kind":"invalid_value","severity":"critical","source":"orders","message":"orders.amount: 1 of 1 row is invalid: no match for ^[0-9]+$. The first is ''lots'' in orders[rowid=1].","check":"datatype_validation","contract":"orders","field":"amount","record_id":null,"count":1,"samples":[{"location":"orders[rowid=1]","file":"orders","row":null,"key":null,"values":{"amount":"lots"},"reason":"no match for ^[0-9]+$"}],"details":{}}}');
INSERT INTO "drift_occurrence" VALUES(2,2,1,'standing','["38ef54c2e15fbd09fd075709b5104d25"]','{"1":{"kind":"extra_field","severity":"low","source":"orders","message":"orders.coupon: not declared, but found in orders.","check":"schema_drift","contract":"orders","field":"coupon","record_id":null,"count":1,"samples":[{"location":"orders","file":"orders","row":null,"key":null,"values":{}}],"details":{"found":"string"}}}');
CREATE TABLE drift_partition ( contract VARCHAR(32) NOT NULL, digest VARCHAR(32) NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, dag_id VARCHAR(255) NOT NULL, PRIMARY KEY (contract, digest), FOREIGN KEY(contract) REFERENCES drift_contract (digest) );
CREATE TABLE drift_proposal ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, identity VARCHAR(32) NOT NULL, contract VARCHAR(32) NOT NULL, base_version INTEGER NOT NULL, state VARCHAR(24) NOT NULL, origin VARCHAR(24) NOT NULL, odcs TEXT NOT NULL, changes TEXT NOT NULL, inputs TEXT, source TEXT, run TEXT, proposed_by TEXT NOT NULL, first_seen DATETIME NOT NULL, last_seen DATETIME NOT NULL, decided_by TEXT, decided_at DATETIME, note TEXT, accepted TEXT, version INTEGER, edited TEXT, UNIQUE (identity), FOREIGN KEY(contract) REFERENCES drift_contract (digest) );
INSERT INTO "drift_proposal" VALUES(1,'45970e93c49c07be9814c1e3751754e3','33f7b61c6e0c31edcc17f36ef635aced',1,'pending','drift','apiVersion: v3.2.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
- name: orders
  logicalType: object
  properties:
  - name: id
    logicalType: integer
    physicalType: int
  - name: amount
    logicalType: string
    physicalType: string
    logicalTypeOptions:
      pattern: ^[0-9]+$
  - name: coupon
    logicalType: string
    physicalType: string
','[{"action":"add","path":"coupon","before":null,"after":"string","breaks_readers":false,"breaks_data":false,"renamed_to":null}]',NULL,'orders','{"dag_id":"orders","run_id":"monday","task_id":"gate","map_index":-1,"try_number":1}','orders.gate in monday','2024-01-08 09:00:00.000000','2024-01-08 09:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE drift_report ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, recorded_at DATETIME NOT NULL, dag_id VARCHAR(255) NOT NULL, run TEXT, dag_run VARCHAR(32) NOT NULL, task_instance VARCHAR(32) NOT NULL, slot VARCHAR(32) NOT NULL, is_recheck BOOLEAN NOT NULL, blocked BOOLEAN NOT NULL, outline VARCHAR(32) NOT NULL, rerun VARCHAR(32) );
INSERT INTO "drift_report" VALUES(1,'2024-01-08 09:00:00.000000','orders','{"dag_id":"orders","run_id":"monday","task_id":"gate","map_index":-1,"try_number":1}','ca7c90f7f902c3bb3ad617ef632a6e71','8ce731293ed54b1baee301fda108a796','8ce731293ed54b1baee301fda108a796',0,1,'2135001a9e9750d82b80ed717bd1612a','5a855ef9064e779b5a69ace3c68f0b17');
CREATE TABLE drift_sighting ( issue_id INTEGER NOT NULL, dag_id VARCHAR(255) NOT NULL, report_id INTEGER NOT NULL, occurrence_id INTEGER NOT NULL, words TEXT NOT NULL, PRIMARY KEY (issue_id, dag_id), FOREIGN KEY(issue_id) REFERENCES drift_issue (id), FOREIGN KEY(report_id) REFERENCES drift_report (id) );
INSERT INTO "drift_sighting" VALUES(1,'orders',1,1,'amount
orders
invalid_value
orders.amount: 1 of 1 row is invalid: no match for ^[0-9]+$. the first is ''lots'' in orders[rowid=1].');
INSERT INTO "drift_sighting" VALUES(2,'orders',1,2,'coupon
orders
extra_field
orders.coupon: not declared, but found in orders.');
CREATE TABLE drift_verdict ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, report_id INTEGER NOT NULL, source VARCHAR(255) NOT NULL, dag_id VARCHAR(255) NOT NULL, day DATE NOT NULL, blocked BOOLEAN NOT NULL, FOREIGN KEY(report_id) REFERENCES drift_report (id) );
INSERT INTO "drift_verdict" VALUES(1,1,'orders','orders','2024-01-08',1);
CREATE TABLE drift_version ( version_num VARCHAR(32) NOT NULL, CONSTRAINT drift_version_pkc PRIMARY KEY (version_num) );
INSERT INTO "drift_version" VALUES('0001');
CREATE TABLE drift_waiver ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, issue_id INTEGER NOT NULL, actor TEXT NOT NULL, reason TEXT NOT NULL, granted_at DATETIME NOT NULL, expires_at DATETIME NOT NULL, faults TEXT NOT NULL, FOREIGN KEY(issue_id) REFERENCES drift_issue (id) );
INSERT INTO "drift_waiver" VALUES(1,1,'admin','Agreed.','2024-01-08 09:00:00.000000','2999-01-01 00:00:00.000000','["180e7a4e0830045bc322311bda9d7e82"]');
CREATE INDEX ix_drift_issue_last_seen ON drift_issue (last_seen);
CREATE INDEX ix_drift_issue_scope ON drift_issue (scope);
CREATE INDEX ix_drift_report_recorded_at ON drift_report (recorded_at);
CREATE INDEX ix_drift_report_dag_run ON drift_report (dag_run);
CREATE INDEX ix_drift_report_task_instance ON drift_report (task_instance);
CREATE INDEX ix_drift_attachment_digest ON drift_attachment (digest);
CREATE INDEX ix_drift_event_issue_id ON drift_event (issue_id);
CREATE INDEX ix_drift_occurrence_issue_id ON drift_occurrence (issue_id);
CREATE INDEX ix_drift_occurrence_report_id ON drift_occurrence (report_id);
CREATE INDEX ix_drift_proposal_state ON drift_proposal (state);
CREATE INDEX ix_drift_proposal_contract ON drift_proposal (contract);
CREATE INDEX ix_drift_sighting_report_id ON drift_sighting (report_id);
CREATE INDEX ix_drift_sighting_dag ON drift_sighting (dag_id, issue_id);
CREATE INDEX ix_drift_verdict_report_id ON drift_verdict (report_id);
CREATE INDEX ix_drift_verdict_dag ON drift_verdict (dag_id, source, id);
CREATE INDEX ix_drift_verdict_day ON drift_verdict (day);
CREATE INDEX ix_drift_waiver_issue_id ON drift_waiver (issue_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('drift_proposal',1);
INSERT INTO "sqlite_sequence" VALUES('drift_report',1);
INSERT INTO "sqlite_sequence" VALUES('drift_issue',2);
INSERT INTO "sqlite_sequence" VALUES('drift_event',3);
INSERT INTO "sqlite_sequence" VALUES('drift_occurrence',2);
INSERT INTO "sqlite_sequence" VALUES('drift_verdict',1);
INSERT INTO "sqlite_sequence" VALUES('drift_waiver',1);
COMMIT;
