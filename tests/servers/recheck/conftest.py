from tests.support.kafka import kafka as kafka
from tests.support.workplace import empty_store as empty_store
from tests.support.workplace import workplace as workplace
