from tests.support.kafka import kafka as kafka
from tests.support.object_store import s3 as s3
